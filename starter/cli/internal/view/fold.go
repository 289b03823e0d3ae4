package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

// row is one line of the tree: a stage, or a note in place of several.
type row struct {
	depth int
	stage *flow.StageReport
	note  string
}

// detail says how much of a tree is shown.
type detail struct {
	// all shows every stage, save the quiet items of a for_each.
	all bool
	// notable is how many notable stages of one group are shown, and near how many quiet ones on each side of them.
	notable, near int
}

// folding chooses the rows of one report.
type folding struct {
	detail
	// isNotable holds the stages that are live or have failed, and the groups around them.
	isNotable map[*flow.StageReport]bool
	rows      []row
}

// fold returns at most limit rows, in as much detail as fits.
func fold(report *flow.Report, limit int) []row {
	f := &folding{isNotable: map[*flow.StageReport]bool{}}
	f.mark(report.Stages)
	for _, f.detail = range []detail{{all: true, notable: 8}, {notable: 8, near: 3}, {notable: 4, near: 1}, {notable: 2}, {notable: 1}} {
		f.rows = f.rows[:0]
		if f.add(report.Stages, 0, false); len(f.rows) <= limit {
			return f.rows
		}
	}
	// The deepest rows say what is happening now.
	return append([]row{{note: "…"}}, f.rows[len(f.rows)-max(limit-1, 0):]...)
}

func (f *folding) mark(stages []*flow.StageReport) (found bool) {
	for _, stage := range stages {
		if f.mark(stage.Stages) || stage.Status.Live() || stage.Undoing || stage.Error != "" {
			f.isNotable[stage], found = true, true
		}
	}
	return found
}

func (f *folding) add(stages []*flow.StageReport, depth int, areItems bool) {
	shown := f.choose(stages, areItems)
	for i := 0; i < len(stages); i++ {
		stage := stages[i]
		if !shown[i] {
			hidden := slices.Index(append(shown[i:], true), true)
			// The bar of a for_each has counted its items, and a note for one stage would save nothing.
			if i += hidden - 1; areItems {
				continue
			} else if hidden > 1 {
				f.rows = append(f.rows, row{depth: depth, note: "… " + tally(stages[i+1-hidden:i+1])})
				continue
			}
		}
		f.rows = append(f.rows, row{depth: depth, stage: stage})
		if f.all || f.isNotable[stage] {
			f.add(stage.Stages, depth+1, stage.Type == flow.KindForEach)
		}
	}
}

// choose says which stages of a group get a row of their own.
func (f *folding) choose(stages []*flow.StageReport, areItems bool) []bool {
	// The spare place lets add append to it without a copy.
	shown := make([]bool, len(stages), len(stages)+1)
	near, left := f.near, f.notable
	if areItems {
		near = 0
	}
	// Failures come first, so that running stages do not crowd them out.
	for _, live := range []bool{false, true} {
		for i, stage := range stages {
			if left > 0 && f.isNotable[stage] && live == (stage.Status.Live() || stage.Undoing) {
				left--
				for j := max(0, i-near); j <= min(len(stages)-1, i+near); j++ {
					shown[j] = true
				}
			}
		}
	}
	for i := range shown {
		shown[i] = shown[i] || !areItems && (f.all || len(stages) <= 2*near)
	}
	return shown
}

// tally counts stages by status, as in "12 SUCCESS, 1 SKIPPED".
func tally(stages []*flow.StageReport) string {
	var order []flow.Status
	counts := map[flow.Status]int{}
	for _, stage := range stages {
		if counts[stage.Status]++; counts[stage.Status] == 1 {
			order = append(order, stage.Status)
		}
	}
	parts := make([]string, len(order))
	for i, status := range order {
		parts[i] = fmt.Sprintf("%d %s", counts[status], status)
	}
	return strings.Join(parts, ", ")
}
