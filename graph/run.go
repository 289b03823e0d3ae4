package graph

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluiceflow/sluice/flow"
)

// The sizes past which a group of a run is folded, and how many stages that need a look it still shows.
const (
	maxItems    = 6
	maxBranches = 16
	maxNotable  = 3
)

// OfRun returns the diagram of a run, with each stage's status and the order of undo.
// Of a long for_each or a wide group it shows the first and last stage and the
// first few that failed or are live, and counts the others by status.
func OfRun(report *flow.Report) Diagram {
	root := ofStage(&flow.StageReport{ID: report.Flow, Type: flow.KindFlow, Status: report.Status, Stages: report.Stages})
	root.note("run " + report.ID)
	return Diagram{root: root}
}

func ofStage(stage *flow.StageReport) *box {
	b := newBox(title(stage.ID, stage.Hook), stage.Type)
	b.status, b.undone, b.failed = stage.Status, stage.Undone, stage.Error != ""
	b.note(kindNote(stage.Type), string(stage.Status), when(stage.Undoing, "undoing"), when(stage.Undone > 0, fmt.Sprintf("undo %d", stage.Undone)))
	b.note(stage.WaitingFor)
	b.note(stage.Error)

	var children []*flow.StageReport
	for _, inner := range stage.Stages {
		if inner.Hook != "" {
			b.hooks = append(b.hooks, ofStage(inner))
		} else {
			children = append(children, inner)
		}
	}
	if stage.Type == flow.KindForEach && len(children) > maxItems || stage.Type == flow.KindParallel && len(children) > maxBranches {
		b.children = fold(children)
	} else {
		for _, child := range children {
			b.children = append(b.children, ofStage(child))
		}
	}
	b.sideBySide = b.sideBySide || stage.Type == flow.KindForEach && overlap(children)
	return b
}

// overlap reports whether the items ran side by side, which only their times tell.
func overlap(items []*flow.StageReport) bool {
	if len(items) < 2 || items[1].Started.IsZero() {
		return false
	}
	return items[0].Status.Live() || items[1].Started.Equal(items[0].Started) && items[0].Ended.After(items[0].Started)
}

func fold(stages []*flow.StageReport) (boxes []*box) {
	from, shown := 0, 0
	for i, stage := range stages {
		if shown < maxNotable && notable(stage) {
			shown++
		} else if i > 0 && i < len(stages)-1 {
			continue
		}
		if from < i {
			boxes = append(boxes, summary(stages[from:i]))
		}
		boxes, from = append(boxes, ofStage(stage)), i+1
	}
	return boxes
}

func notable(stage *flow.StageReport) bool {
	return stage.Error != "" || stage.Status.Live() || stage.Undoing || slices.ContainsFunc(stage.Stages, notable)
}

func summary(stages []*flow.StageReport) *box {
	counts := map[flow.Status]int{}
	for _, stage := range stages {
		counts[stage.Status]++
	}
	b := newBox(fmt.Sprintf("%d more", len(stages)), "")
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		b.note(fmt.Sprintf("%d %s", counts[status], status))
	}
	if len(counts) == 1 {
		b.status = stages[0].Status
	}
	return b
}
