package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/bench/side"
)

// comparison is the outcome of a row. Ratio is the median of its rounds' ratios, and above 1 when Sluice is better.
type comparison struct {
	Name    string  `json:"name"`
	Ratio   float64 `json:"ratio"`
	Target  float64 `json:"target"`
	Ours    float64 `json:"sluice"`
	Theirs  float64 `json:"other"`
	Unit    string  `json:"unit"`
	Against rival   `json:"against"`
	Rounds  []round `json:"rounds"`
	Note    string  `json:"note"`
}

// round is one turn of each side. The figures include the deferred time.
type round struct {
	Ratio          float64 `json:"ratio"`
	Ours           float64 `json:"sluice"`
	Theirs         float64 `json:"other"`
	OursDeferred   float64 `json:"sluice_deferred_ms"`
	TheirsDeferred float64 `json:"other_deferred_ms"`
}

// referee runs rows.
type referee struct {
	pace pace
	// dir takes the sides' data. Self is this program, and server what Sluice runs on.
	dir, self, server string
}

func (f referee) program(ctx context.Context, against rival) ([]string, error) {
	switch against {
	case baseline:
		return []string{f.self, sideCommand, side.ByHand, side.Stock}, nil
	case sameServer:
		return []string{f.self, sideCommand, side.ByHand, f.server}, nil
	default:
		path, err := build(ctx, "dbos", filepath.Join(f.dir, "dbos"))
		return []string{path}, err
	}
}

// build links the command in a folder, which is relative to the benchmark's.
func build(ctx context.Context, folder, path string) (string, error) {
	if output, err := exec.CommandContext(ctx, "go", "-C", folder, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s (run the benchmark with go -C bench run .): %w\n%s", folder, err, output)
	}
	return path, nil
}

// tasks returns the rounds of the two sides, and how many there are.
func (f referee) tasks(r row) (tasks [2]contender.Task, rounds int) {
	task, rounds := r.task, f.pace.longRounds
	if r.timed() {
		task.Duration, rounds = f.pace.lengthOf(r), f.pace.rounds
		task.Flows = min(task.Flows, max(2, task.Flows/f.pace.shrink))
	} else {
		task.Size = max(1, task.Size/f.pace.shrink)
	}
	tasks = [2]contender.Task{task, task}
	if task.Work == contender.Intake {
		tasks[1].Size = min(task.Size, f.pace.rivalFiles)
	}
	return tasks, rounds
}

// compare gives each side a new process with an empty database, warms both up and lets them take turns.
func (f referee) compare(ctx context.Context, r row, profile string) (c comparison, err error) {
	theirs, err := f.program(ctx, r.rival)
	if err != nil {
		return c, err
	}
	tasks, rounds := f.tasks(r)
	var sides [2]*contender.Process
	for i, program := range [][]string{{f.self, sideCommand, side.Sluice, f.server}, theirs} {
		var dir string
		if dir, err = os.MkdirTemp(f.dir, r.name); err != nil {
			return c, err
		}
		if sides[i], err = contender.Start(dir, program); err != nil {
			return c, err
		}
		defer func() { err = errors.Join(err, sides[i].Close()) }()
		warmUp := tasks[i]
		warmUp.Duration /= 2
		if !r.timed() {
			warmUp.Size = max(1, warmUp.Size/10)
		}
		if _, err := sides[i].Round(warmUp); err != nil {
			return c, err
		}
	}

	c = comparison{Name: r.name, Target: r.target, Unit: r.unit.name, Against: r.rival, Note: r.note + f.pace.note}
	if tasks[1].Size != tasks[0].Size {
		c.Note += fmt.Sprintf(" The other side's rate is taken on %d files.", tasks[1].Size)
	}
	tasks[0].Profile = profile
	order := []int{0, 1}
	for range rounds {
		var results [2]contender.Result
		for _, i := range order {
			if results[i], err = sides[i].Round(tasks[i]); err != nil || ctx.Err() != nil {
				return c, errors.Join(err, ctx.Err())
			}
		}
		slices.Reverse(order)
		c.Rounds = append(c.Rounds, r.unit.round(results[0], results[1]))
	}
	c.Ratio = c.median(func(r round) float64 { return r.Ratio })
	c.Ours = c.median(func(r round) float64 { return r.Ours })
	c.Theirs = c.median(func(r round) float64 { return r.Theirs })
	return c, nil
}

func (u unit) round(ours, theirs contender.Result) round {
	r := round{Ours: u.of(ours), Theirs: u.of(theirs), OursDeferred: milliseconds(ours.Deferred), TheirsDeferred: milliseconds(theirs.Deferred)}
	if r.Ratio = r.Theirs / r.Ours; u.isRate {
		r.Ratio = r.Ours / r.Theirs
	}
	return r
}

func (c comparison) median(of func(round) float64) float64 {
	var values []float64
	for _, r := range c.Rounds {
		values = append(values, of(r))
	}
	return contender.Median(values)
}

const comparisonHeader = "ROW\tRATIO\tTARGET\tSLUICE\tOTHER\tUNIT\tAGAINST\tROUNDS"

// String is the row's line in the table.
func (c comparison) String() string {
	var ratios []string
	for _, r := range c.Rounds {
		ratios = append(ratios, fmt.Sprintf("%.2f", r.Ratio))
	}
	verdict := "met"
	if c.Ratio < c.Target {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%s\t%.2f\t%g %s\t%.1f\t%.1f\t%s\t%s\t%s", c.Name, c.Ratio, c.Target, verdict, c.Ours, c.Theirs, c.Unit, c.Against, strings.Join(ratios, " "))
}
