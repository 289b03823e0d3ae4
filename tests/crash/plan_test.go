package crash_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

// plan is a project, the files that are sent to it, and what must come of each. It follows from the seed alone.
type plan struct {
	flows []*design
	files []*file
	jobs  []*job
}

type file struct {
	inbox, name, content string
	// fate is the file's final state and reason.
	fate string
	// job is nil unless a run takes the file.
	job *job
}

// job is a model of one run.
type job struct {
	root             *node
	starter, awaited *file
	// fail and failUndo name the stage that fails, and the one whose undo does.
	fail, failUndo string

	status flow.Status
	calls  map[callID]*expectation
	waited bool
}

type callID struct{ label, method string }

type expectation struct {
	stage   *node
	outcome string
}

const (
	randomFlows  = 10
	longFlowEach = 500
	none         = "none"
)

func newPlan(random *rand.Rand, files int, long bool) *plan {
	p := &plan{flows: []*design{longFlow()}}
	for index := range randomFlows {
		p.flows = append(p.flows, randomFlow(random, index))
	}
	for longRuns := 0; len(p.files) < files; {
		switch earlier := p.jobs[:min(len(p.jobs), 1+random.IntN(len(p.jobs)+1))]; {
		case long && len(p.files) >= longRuns*longFlowEach:
			longRuns++
			p.addJob(random, p.flows[0])
		case random.IntN(12) == 0 || len(p.files) == files-1:
			p.addFile(random, fmt.Sprintf("stray_%d.dat", len(p.files)), "error unexpected")
		case random.IntN(8) == 0 && len(earlier) > 0 && earlier[len(earlier)-1].status == flow.Success:
			original := earlier[len(earlier)-1].starter
			p.files = append(p.files, &file{inbox: original.inbox, name: original.name, content: original.content, fate: "error duplicate"})
		default:
			p.addJob(random, p.flows[1+random.IntN(randomFlows)])
		}
	}
	// A file that a run waits for comes before or after the one that starts the run.
	for window := range slices.Chunk(p.files, 20) {
		random.Shuffle(len(window), func(i, j int) { window[i], window[j] = window[j], window[i] })
	}
	return p
}

func (p *plan) addFile(random *rand.Rand, name, fate string) *file {
	f := &file{
		inbox: []string{"renamed", "settled"}[random.IntN(2)], name: name, fate: fate,
		content: name + "\n" + strings.Repeat(fmt.Sprintln(random.Uint64()), random.IntN(2000)),
	}
	p.files = append(p.files, f)
	return f
}

func (p *plan) addJob(random *rand.Rand, d *design) {
	j := &job{root: d.root.unrolled(""), fail: none, failUndo: none, calls: map[callID]*expectation{}}
	switch stages := j.root.stages(); {
	case d.name == "long":
		j.fail = stages[len(stages)-1].id
	case random.IntN(6) == 0:
		j.failUndo = stages[random.IntN(len(stages))].id
		fallthrough
	case random.IntN(3) == 0:
		j.fail = stages[random.IntN(len(stages))].id
	}
	j.predict(d.ignore)

	number, fate := len(p.jobs), "error failed"
	if j.status == flow.Success {
		fate = "consumed"
	}
	j.starter = p.addFile(random, fmt.Sprintf("%s_%d_%s_%s.dat", d.name, number, j.fail, j.failUndo), fate)
	j.starter.job = j
	if d.waits {
		j.awaited = p.addFile(random, fmt.Sprintf("for-%s_%d.dat", d.name, number), "waiting")
	}
	if j.waited {
		j.awaited.fate, j.awaited.job = fate, j
	}
	p.jobs = append(p.jobs, j)
}

func (j *job) predict(ignoreErrors bool) {
	switch succeeded := j.execute(j.root); {
	case succeeded:
		j.status = flow.Success
	case ignoreErrors:
		j.status = flow.Failed
	default:
		j.status = flow.Cancelled
		for _, stage := range j.root.stages() {
			done := j.calls[callID{stage.id, "do"}]
			if done != nil && !stage.noUndo && (done.outcome == "done" || stage.undoIfFailed) && !j.call(stage, "undo", j.failUndo) {
				j.status = flow.CancellationFailed
			}
		}
	}
}

func (j *job) execute(n *node) (succeeded bool) {
	if n.kind == stage {
		return j.call(n, "do", j.fail)
	}
	j.waited, succeeded = j.waited || n.kind == wait, true
	for _, child := range n.children {
		if succeeded || n.kind == parallel {
			succeeded = j.execute(child) && succeeded
		}
	}
	return succeeded
}

func (j *job) call(stage *node, method, failing string) (succeeded bool) {
	outcome := "done"
	if stage.id == failing {
		outcome = "failed"
	}
	j.calls[callID{stage.id, method}] = &expectation{stage: stage, outcome: outcome}
	return outcome == "done"
}

func (p *plan) projectFile() string {
	flows := mapping{}
	for _, d := range p.flows {
		flows[d.name] = d.yaml()
	}
	// JSON is YAML, and maps of plain values always encode.
	content, _ := json.MarshalIndent(mapping{
		"name": "crash", "flows": flows, "sweep": mapping{"every": "5s"},
		"inboxes": mapping{
			"renamed": mapping{"dir": "renamed", "ready": "rename", "duplicate_window": "7d"},
			"settled": mapping{"dir": "settled", "settle": "100ms", "duplicate_window": "7d"},
		},
	}, "", " ")
	return string(content)
}
