// Package contender runs one side of a comparison in a process of its own, a round at a time.
// It uses the standard library alone, so that a side can be a module with other dependencies.
package contender

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime/pprof"
	"syscall"
	"time"
)

// Work is what a round consists of.
type Work string

// The kinds of work. Size counts the stages of a flow, or the files of the last two.
const (
	Chain  Work = "chain"  // stages in order
	Inline Work = "inline" // inline stages in order
	Saga   Work = "saga"   // the last stage fails, and the others are undone
	Fanout Work = "fanout" // stages side by side
	Intake Work = "intake" // files go into a wait queue
	Pickup Work = "pickup" // each file starts a flow
)

// Patience bounds a round. It is far more than one takes.
const Patience = 10 * time.Minute

// Task describes one round.
type Task struct {
	Work Work
	Size int
	// Flows run at a time, and are replaced until Duration has passed.
	Flows    int
	Duration time.Duration
	// Profile names a file for the CPU profile of this round and all later ones.
	Profile string
}

// Result is what one round measured.
type Result struct {
	// Count is the number of flows or files done in Elapsed.
	Count   int
	Elapsed time.Duration
	// Median is the time of one of them.
	Median time.Duration
	// Deferred is how long the process stayed busy afterwards.
	Deferred time.Duration
}

// Side does a round and verifies its outcome.
type Side func(ctx context.Context, task Task) (Result, error)

// Serve answers the tasks on stdin until it is closed.
func Serve(side Side) error {
	tasks, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var profile *os.File
	for {
		var task Task
		err := tasks.Decode(&task)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if task.Profile != "" && profile == nil {
			if profile, err = os.Create(task.Profile); err != nil {
				return err
			}
			if err := pprof.StartCPUProfile(profile); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		result, err := side(ctx, task)
		cancel()
		if err != nil {
			return err
		}
		result.Deferred = Drain()
		if err := results.Encode(result); err != nil {
			return err
		}
	}
	if profile == nil {
		return nil
	}
	pprof.StopCPUProfile()
	return profile.Close()
}

// Drain waits until this process has been quiet for a while, and returns how long it was busy until then.
func Drain() (busy time.Duration) {
	const (
		window       = 50 * time.Millisecond
		idleCPU      = window / 5
		quietWindows = 4
	)
	for quiet := 0; quiet < quietWindows && busy < Patience; {
		before := cpuTime()
		time.Sleep(window)
		if used := cpuTime() - before; used > idleCPU {
			busy, quiet = busy+min(used, window), 0
		} else {
			quiet++
		}
	}
	return busy
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
