// Package wide times each feature through the command line and the Go API as its input grows tenfold.
package wide

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/flow"
)

// maxGrowth is how much more ten times the size may cost.
const maxGrowth = 12

// The two ways in.
const (
	viaCLI = "cli"
	viaGo  = "go"
)

// Scenario is a project that is set up afresh for each size, and what is measured on it.
type Scenario struct {
	Name  string
	sizes []int
	// of says what the sizes count.
	of string
	// yaml is the project file, in which SERVICE stands for the address of an HTTP service.
	yaml func(size int) string
	// inGo, if set, is the same flow with Go stages, which the Go API then runs in this process.
	inGo func(size int) *flow.Node
	// alone means that no "sluice up" serves the project.
	alone   bool
	prepare func(*project) error
	probes  []probe
}

// probe is one figure of a scenario. It fails unless the outcome is right.
type probe struct {
	name string
	// via limits the probe to one way in.
	via string
	// unit defaults to milliseconds, and only those are sampled repeatedly and held to maxGrowth.
	unit    string
	ceiling float64
	// flat is for a cost that should not depend on the size: its growth is taken over all the sizes at once.
	flat    bool
	measure func(*project, front) (float64, error)
}

// Result holds a probe's figure at each size.
type Result struct {
	Name    string    `json:"name"`
	Via     string    `json:"via"`
	Sizes   []int     `json:"sizes"`
	Of      string    `json:"of"`
	Figures []float64 `json:"figures"`
	Unit    string    `json:"unit"`
	// Growth is the largest factor from one size to the next.
	Growth      float64 `json:"growth,omitempty"`
	GrowthLimit float64 `json:"growth_limit,omitempty"`
	// Ceiling bounds the figures themselves.
	Ceiling float64 `json:"ceiling,omitempty"`
	Within  bool    `json:"within_limits"`

	flat bool
}

// Header names the columns of [Result.String].
const Header = "FEATURE\tVIA\tSIZES\tFIGURES\tGROWTH\tLIMIT"

func (r Result) String() string {
	growth, limit := "", ""
	if r.GrowthLimit > 0 {
		growth, limit = fmt.Sprintf("%.1f", r.Growth), fmt.Sprint(r.GrowthLimit)
	} else if r.Ceiling > 0 {
		limit = fmt.Sprint(r.Ceiling, " ", r.Unit)
	}
	if !r.Within {
		limit += " MISSED"
	}
	list := func(format string, values any) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprintf(format, values), "[]"), " ", " / ")
	}
	return fmt.Sprintf("%s\t%s\t%s %s\t%s %s\t%s\t%s", r.Name, r.Via, list("%d", r.Sizes), r.Of, list("%.1f", r.Figures), r.Unit, growth, limit)
}

func (r *Result) judge() {
	last := len(r.Figures) - 1
	if r.Unit == "ms" && last > 0 {
		r.GrowthLimit = maxGrowth
		for i := range last {
			r.Growth = max(r.Growth, r.Figures[i+1]/r.Figures[i])
		}
		if r.flat {
			r.Growth = r.Figures[last] / r.Figures[0]
		}
	}
	r.Within = r.Growth <= maxGrowth && (r.Ceiling == 0 || slices.Max(r.Figures) < r.Ceiling)
}

// Runner measures scenarios.
type Runner struct {
	// Binary is the sluice command, and Dir takes the projects.
	Binary, Dir string
	// Smoke takes one sample at a tiny size.
	Smoke bool
}

// Run returns one result for each probe and way in.
func (r Runner) Run(ctx context.Context, s Scenario) (results []*Result, err error) {
	if r.Smoke {
		s.sizes = []int{3}
		if s.alone { // no server to set up again
			s.sizes = []int{1, 3}
		}
	}
	var probes []probe
	for _, p := range s.probes {
		for _, via := range []string{viaCLI, viaGo} {
			if p.via == "" || p.via == via {
				probes = append(probes, p)
				results = append(results, &Result{
					Name: p.name, Via: via, Sizes: s.sizes, Of: s.of, Unit: cmp.Or(p.unit, "ms"), Ceiling: p.ceiling, flat: p.flat,
				})
			}
		}
	}
	for _, size := range s.sizes {
		if err := r.runSize(ctx, s, size, probes, results); err != nil {
			return nil, fmt.Errorf("with %d %s: %w", size, s.of, err)
		}
	}
	for _, result := range results {
		result.judge()
	}
	return results, nil
}

func (r Runner) runSize(ctx context.Context, s Scenario, size int, probes []probe, results []*Result) (err error) {
	ctx, cancel := context.WithTimeout(ctx, contender.Patience+time.Duration(size)*20*time.Millisecond)
	defer cancel()
	p := &project{ctx: ctx, size: size, binary: r.Binary}
	defer func() { err = errors.Join(err, p.close()) }()
	if err := p.open(r.Dir, s); err != nil {
		return err
	}
	for i, result := range results {
		figure, err := r.sample(probes[i], p, p.fronts[result.Via])
		if err != nil {
			return fmt.Errorf("%s via %s: %w", result.Name, result.Via, err)
		}
		result.Figures = append(result.Figures, figure)
	}
	return nil
}

// sample takes the median of up to five samples, as many as begin within a second.
func (r Runner) sample(probe probe, p *project, via front) (float64, error) {
	var samples []float64
	for began := time.Now(); ; {
		figure, err := probe.measure(p, via)
		if err != nil {
			return 0, err
		}
		if samples = append(samples, figure); r.Smoke || probe.unit != "" || len(samples) == 5 || time.Since(began) > time.Second {
			return contender.Median(samples), nil
		}
	}
}

// stopwatch returns how many milliseconds work took.
func stopwatch(work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return time.Since(began).Seconds() * 1000, err
}

// timed is the probe that times the whole of work.
func timed(name, via string, work func(*project, front) error) probe {
	return probe{name: name, via: via, measure: func(p *project, f front) (float64, error) {
		return stopwatch(func() error { return work(p, f) })
	}}
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("verify %s: got %v, want %v", what, got, want)
	}
	return nil
}
