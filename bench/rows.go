package main

import (
	"time"

	"github.com/sluiceflow/sluice/bench/contender"
)

// rival is what Sluice is compared with.
type rival string

const (
	baseline   rival = "by hand, stock server"
	sameServer rival = "by hand, same server"
	dbos       rival = "DBOS Transact"
)

// unit says how a round becomes a figure.
type unit struct {
	name   string
	isRate bool
	of     func(contender.Result) float64
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func rate(name string) unit {
	return unit{name, true, func(r contender.Result) float64 { return float64(r.Count) / (r.Elapsed + r.Deferred).Seconds() }}
}

// row is one comparison.
type row struct {
	name   string
	target float64
	rival  rival
	unit   unit
	task   contender.Task
	note   string
}

// timed reports whether a round lasts for a set time. The others do a set amount of work.
func (r row) timed() bool { return r.task.Flows > 0 && r.task.Work != contender.Fanout }

func rows() []row {
	const recording = " DBOS records each step and does not sync each commit; inline stages are recorded in batches and synced."
	flowTime := unit{"ms", false, func(r contender.Result) float64 { return milliseconds(r.Median + r.Deferred/time.Duration(r.Count)) }}
	// What follows the start of the first stage is no part of this delay.
	delay := unit{"ms", false, func(r contender.Result) float64 { return milliseconds(r.Median) }}
	flows := rate("flows/s")
	task := func(work contender.Work, size, flows int) contender.Task {
		return contender.Task{Work: work, Size: size, Flows: flows}
	}
	return []row{
		{"latency", 8, baseline, flowTime, task(contender.Chain, 10, 1), "10 ordinary stages, one flow at a time."},
		{"throughput", 2, baseline, flows, task(contender.Chain, 10, 16), "10 ordinary stages, 16 flows at a time."},
		{"undo", 2, baseline, flows, task(contender.Saga, 10, 16), "10 stages, the last fails and 9 are undone, 16 flows at a time."},
		{"fanout", 2, baseline, flowTime, task(contender.Fanout, 1000, 1), "One flow of 1,000 parallel stages."},
		{"inline", 12, baseline, flows, task(contender.Inline, 10, 16), "10 inline stages against 10 activities, 16 flows at a time."},
		{"overhead", 0.9, sameServer, flows, task(contender.Chain, 10, 16), "10 ordinary stages, 16 flows at a time."},
		{"intake", 5, baseline, rate("files/s"), task(contender.Intake, 10_000, 0), "10,000 small files until all are in the wait queue, against a loop that moves each file and sends one signal for it."},
		{"pickup", 8, baseline, delay, task(contender.Pickup, 5, 0), "From a file's rename to its first stage, against a 500 ms poller."},
		{"dbos100", 1.5, dbos, flows, task(contender.Inline, 100, 16), "100 inline stages against 100 steps, 16 flows at a time." + recording},
		{"dbos10", 0.5, dbos, flows, task(contender.Inline, 10, 16), "10 inline stages against 10 steps, 16 flows at a time." + recording},
	}
}

// pace says how thoroughly the rows are measured.
type pace struct {
	// rounds of the given length are for timed rows, and longRounds for the others.
	rounds, longRounds int
	length             time.Duration
	// shrink divides the work of a long round, and the flows in flight.
	shrink int
	// rivalFiles caps the rival's intake, whose cost for each file does not fall with their number.
	rivalFiles int
	note       string
}

// steadyLength outlasts the burst of task reads that a stock server allows itself after a pause.
const steadyLength = 2 * time.Second

// lengthOf keeps a round of single flows long enough to show their sustained latency.
func (p pace) lengthOf(r row) time.Duration {
	if p.length > 0 && r.task.Flows == 1 {
		return max(p.length, steadyLength)
	}
	return p.length
}

func paceOf(o options) pace {
	switch {
	case o.smoke:
		return pace{rounds: 1, longRounds: 1, shrink: 100, rivalFiles: 100, note: " Smoke test: the sizes are tiny and the figures mean nothing."}
	case o.quick:
		return pace{rounds: 3, longRounds: 1, length: 700 * time.Millisecond, shrink: 1, rivalFiles: 1000}
	}
	return pace{rounds: 5, longRounds: 3, length: steadyLength, shrink: 1, rivalFiles: 10_000}
}
