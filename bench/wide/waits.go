package wide

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/bench/side"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
)

const (
	keyParam = "    params: {key: null}\n"

	waitingProject = `
flows:
  main:
    params: {key: null}
    stages:
      - {id: hold, wait: {event: go, key: "${{ params.key }}"}}
`
	filesProject = `
inboxes:
  inbox: {dir: inbox, ready: rename}
flows:
  main:
    params: {key: null}
    stages:
      - {id: rows, wait: {file: "rows_{key}.csv", where: {key: "${{ params.key }}"}}}
  last:
    params: {key: null}
    stages:
      - {id: last, wait: {file: "last_*.csv"}}
`
	counterProject = `
flows:
  main:
    params: {key: null}
    stages:
      - {id: rows, wait: {event: row, key: "${{ params.key }}", count: %d}}
      - {id: load, http: {url: "SERVICE/?n=${{ data.rows.count }}"}}
`
	streamProject = `
flows:
  main:
    params: {key: null}
    stages:
      - id: rows
        wait: {stream: row, key: "${{ params.key }}", until: "any(data.rows.events, .offset == %d)"}
        stages:
          - {id: load, http: {url: "SERVICE/?n=${{ len(data.rows.events) }}"}}
`
)

func waitScenarios() []Scenario {
	// Each event from the command line is a process, so there are fewer of those.
	events := func(name, yaml, via string, sizes ...int) Scenario {
		return Scenario{
			Name: name, sizes: sizes, of: "events", yaml: func(n int) string { return fmt.Sprintf(yaml, n) },
			probes: []probe{{name: name, via: via, measure: sendRows(yaml == streamProject)}},
		}
	}
	return []Scenario{
		events("events", counterProject, viaCLI, 3, 30),
		events("events", counterProject, viaGo, 100, 1000),
		events("streams", streamProject, viaCLI, 3, 30),
		events("streams", streamProject, viaGo, 100, 1000),
		{Name: "files", sizes: []int{1000, 10_000, 100_000}, of: "waiting files", yaml: fixed(filesProject), prepare: queueFiles, probes: []probe{
			timed("files", "", listFiles),
			timed("files_take_last", "", takeLastFile),
			{name: "files_add_one", via: viaCLI, flat: true, measure: addFiles},
		}},
		{Name: "waiting", sizes: []int{500, 5000}, of: "waiting runs", yaml: fixed(waitingProject), prepare: startWaitingRuns, probes: []probe{
			timed("triggers", "", listTriggers),
			timed("sweep", "", sweepHealthy),
			{name: "waiting_memory", via: viaCLI, unit: "MB", ceiling: 1000, measure: memory},
		}},
		// The time is the period of the sweep, so that it covers one.
		{Name: "idle", sizes: []int{30}, of: "seconds", yaml: fixed(filesProject), probes: []probe{
			{name: "idle_cpu", via: viaCLI, unit: "% of a core", measure: idleCPU},
			{name: "idle_memory", via: viaCLI, unit: "MB", ceiling: 250, measure: memory},
		}},
	}
}

// begin starts a run whose id is its key.
func (p *project) begin(name, key string) error {
	_, err := p.engine.ExecuteAsync(p.ctx, name, flow.Params{"key": key}, starter.WithID(key))
	return err
}

func (p *project) finish(run string) error {
	report, err := p.engine.Wait(p.ctx, run)
	if err != nil {
		return err
	}
	return report.Err()
}

func (p *project) release(run string) error {
	if _, err := p.engine.Send(p.ctx, starter.Event{Name: "go", Key: run}); err != nil {
		return err
	}
	return p.finish(run)
}

func (p *project) awaitTriggers(count int) error {
	return contender.Until(p.ctx, "the runs wait", func() (bool, error) {
		triggers, err := p.engine.Triggers(p.ctx)
		return len(triggers) == count, err
	})
}

// beginWaiting starts the project's only live run, and returns its id once it waits.
func (p *project) beginWaiting(name string) (string, error) {
	run := rand.Text()
	if err := p.begin(name, run); err != nil {
		return "", err
	}
	return run, contender.Until(p.ctx, "the run waits", func() (bool, error) {
		report, err := p.engine.Status(p.ctx, run)
		if err != nil {
			return false, err
		}
		return len(report.Stages) > 0 && report.Stages[0].Status == flow.Waiting, report.Err()
	})
}

// sendRows times events that are sent one by one, until the run that waits for all of them has ended.
func sendRows(withOffsets bool) func(*project, front) (float64, error) {
	return func(p *project, f front) (float64, error) {
		run, err := p.beginWaiting(mainFlow)
		if err != nil {
			return 0, err
		}
		return stopwatch(func() error {
			for i := range int64(p.size) {
				event := starter.Event{Name: "row", Key: run}
				if withOffsets {
					event.Offset = new(i + 1)
				}
				if err := f.send(event); err != nil {
					return err
				}
			}
			return errors.Join(p.finish(run), expect("the events that reached the run", int(p.served.Swap(0)), p.size))
		})
	}
}

func queueFiles(p *project) error {
	names, err := p.drop.Write("rows", p.size)
	if err == nil {
		err = p.dropAndAwait(names...)
	}
	if err == nil {
		err = side.AwaitWaiting(p.ctx, p.engine, p.size)
	}
	if err != nil {
		return err
	}
	records, err := p.fronts[viaGo].files()
	for _, record := range records {
		p.waiting = append(p.waiting, record.Name)
	}
	return err
}

func (p *project) dropAndAwait(names ...string) error {
	if err := p.drop.Send(names...); err != nil {
		return err
	}
	return p.drop.AwaitTaken(p.ctx)
}

func listFiles(p *project, f front) error {
	records, err := f.files()
	return errors.Join(err, expect("the files", len(records), p.size))
}

// takeLastFile runs a flow that waits for the newest file in the queue.
func takeLastFile(p *project, f front) error {
	name := p.waiting[len(p.waiting)-1]
	p.waiting = p.waiting[:len(p.waiting)-1]
	report, err := f.run(strings.TrimSuffix(strings.TrimPrefix(name, "rows_"), ".csv"))
	if err == nil {
		err = expect("the files consumed", len(report.Files), 1)
	}
	if err != nil {
		return err
	}
	return expect("the file consumed", report.Files[0].Name, name)
}

// addFiles returns the time for each of some files that come one after the other. Reading the queue
// to see them would cost more than they do, so a run waits for the last, which queues behind the others.
func addFiles(p *project, _ front) (float64, error) {
	names, rowsErr := p.drop.Write("rows", min(p.size, 49))
	last, lastErr := p.drop.Write("last", 1)
	run, runErr := p.beginWaiting("last")
	if err := errors.Join(rowsErr, lastErr, runErr); err != nil {
		return 0, err
	}
	names = append(names, last...)
	total, err := stopwatch(func() error {
		for _, name := range names {
			if err := p.dropAndAwait(name); err != nil {
				return err
			}
		}
		return p.finish(run)
	})
	if err != nil {
		return 0, err
	}
	p.waiting = append(p.waiting, names[:len(names)-1]...)
	records, err := p.engine.Files(p.ctx, starter.FileFilter{State: flow.StateWaiting})
	return total / float64(len(names)), errors.Join(err, expect("the waiting files", len(records), len(p.waiting)))
}

func startWaitingRuns(p *project) error {
	if err := p.times(func(i int) error { return p.begin(mainFlow, fmt.Sprint("order-", i)) }); err != nil {
		return err
	}
	return p.awaitTriggers(p.size)
}

func listTriggers(p *project, f front) error {
	triggers, err := f.triggers()
	return errors.Join(err, expect("the triggers", len(triggers), p.size))
}

func sweepHealthy(_ *project, f front) error {
	repairs, err := f.sweep()
	if err == nil && len(repairs) > 0 {
		err = fmt.Errorf("verify the sweep: %d repairs of a healthy project, the first %+v", len(repairs), repairs[0])
	}
	return err
}

// upStat reads the state of "sluice up" from /proc, so these figures need Linux.
func (p *project) upStat() (procfs.ProcStat, error) {
	process, err := procfs.NewProc(p.upPID)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// memory is the resident set, the pages of the binary included.
func memory(p *project, _ front) (float64, error) {
	stat, err := p.upStat()
	return float64(stat.ResidentMemory()) / 1e6, err
}

func idleCPU(p *project, _ front) (float64, error) {
	length := time.Duration(p.size) * time.Second
	time.Sleep(length / 10) // for the start to die down
	before, beforeErr := p.upStat()
	time.Sleep(length)
	after, afterErr := p.upStat()
	return 100 * (after.CPUTime() - before.CPUTime()) / length.Seconds(), errors.Join(beforeErr, afterErr)
}
