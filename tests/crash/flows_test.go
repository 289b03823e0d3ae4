package crash_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// callScript is every stage and every undo. Each echo is one write, so lines never mix.
const callScript = `read -r file <"$FILE"
call="$SLUICE_RUN $LABEL $METHOD $SLUICE_KEY $SLUICE_ATTEMPT $file"
echo "$call begin" >>ledger
[ -z "$PAUSE" ] || sleep "$PAUSE"
[ -z "$BULKY" ] || printf '{"bulk": "%030000d"}' "$$" >"$SLUICE_OUTPUT"
case "$METHOD $LABEL" in "do $FAIL" | "undo $FAIL_UNDO") outcome=failed ;; *) outcome=done ;; esac
[ "$FLAKY$SLUICE_ATTEMPT" != yes1 ] || outcome=failed
echo "$call $outcome" >>ledger
[ $outcome = done ]
`

type kind int

const (
	stage kind = iota
	wait
	sequence
	parallel
	loop
)

// node is a part of a flow. A loop's children are its body.
type node struct {
	kind         kind
	id           string
	children     []*node
	items, limit int

	inline, slow, flaky, bulky bool
	noUndo, undoIfFailed       bool
	// reads is the id of the wait whose file the stage reads, in place of the one that started the run.
	reads string
}

// design is a flow.
type design struct {
	name          string
	root          *node
	waits, ignore bool
}

type designer struct {
	*rand.Rand
	nodes int
	// canWait is true until the flow has its one wait.
	canWait bool
}

func (d *designer) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *designer) newNode(kind kind, children ...*node) *node {
	d.nodes++
	return &node{kind: kind, id: fmt.Sprintf("n%d", d.nodes), children: children}
}

func (d *designer) stage() *node {
	n := d.newNode(stage)
	n.inline, n.slow, n.flaky, n.noUndo, n.undoIfFailed = d.oneIn(3), d.oneIn(3), d.oneIn(8), d.oneIn(8), d.oneIn(4)
	return n
}

func (d *designer) group(kind kind, size, depth int, inLoop bool) *node {
	n := d.newNode(kind)
	for range size {
		n.children = append(n.children, d.part(depth+1, inLoop))
	}
	return n
}

func (d *designer) part(depth int, inLoop bool) *node {
	switch {
	case d.canWait && !inLoop && d.oneIn(4):
		return d.wait()
	case d.IntN(6) < 2+depth:
		return d.stage()
	case d.oneIn(3):
		return d.group(sequence, 2, depth, inLoop)
	case d.oneIn(2):
		n := d.group(parallel, 2+d.IntN(2), depth, inLoop)
		n.limit = 2 + d.IntN(2)
		return n
	default:
		n := d.group(loop, 1, depth, true)
		n.items, n.limit = 2, 1+d.IntN(2)
		return n
	}
}

func (d *designer) wait() *node {
	d.canWait = false
	waiter, reader := d.newNode(wait), d.stage()
	reader.reads = waiter.id
	return d.newNode(sequence, waiter, reader)
}

func randomFlow(random *rand.Rand, index int) *design {
	d := &designer{Rand: random, canWait: index%2 == 0}
	flow := &design{name: fmt.Sprintf("f%d", index), waits: index%2 == 0, ignore: index%5 == 4, root: d.group(sequence, 2, 0, false)}
	if d.canWait {
		flow.root.children = append(flow.root.children, d.wait())
	}
	return flow
}

// longFlow writes so much that its run continues as new.
func longFlow() *design {
	d := &designer{}
	root := d.newNode(sequence)
	for range 4 {
		body := d.newNode(stage)
		body.bulky = true
		each := d.newNode(loop, body)
		each.items, each.limit = 40, 20
		root.children = append(root.children, each)
	}
	root.children = append(root.children, d.newNode(stage))
	return &design{name: "long", root: root}
}

type mapping = map[string]any

func (d *design) yaml() mapping {
	flow := mapping{
		"on":     mapping{"file": d.name + "_{number}_{fail}_{undo}.dat"},
		"params": mapping{"number": nil, "fail": nil, "undo": nil},
		"env":    mapping{"FAIL": "${{ params.fail }}", "FAIL_UNDO": "${{ params.undo }}", "FILE": "${{ file.path }}"},
		"stages": d.root.yaml(d.name, "")["stages"],
	}
	if d.ignore {
		flow["strategy"] = "ignore_on_error"
	}
	return flow
}

// yaml returns the node as a stage of the project file. Items is the part of a label that names the enclosing loops' items.
func (n *node) yaml(flow, items string) mapping {
	if n.kind == loop {
		items += "-${{ params." + n.id + " }}"
	}
	var children []mapping
	for _, child := range n.children {
		children = append(children, child.yaml(flow, items))
	}
	switch n.kind {
	case sequence:
		return mapping{"id": n.id, "stages": children}
	case parallel:
		return mapping{"id": n.id, "parallel": children, "limit": n.limit}
	case loop:
		return mapping{"id": n.id, "stages": children, "for_each": fmt.Sprintf("1..%d", n.items), "as": n.id, "limit": n.limit}
	case wait:
		return mapping{"id": n.id, "wait": mapping{"file": "for-" + flow + "_{number}.dat", "where": mapping{"number": "${{ params.number }}"}}}
	default:
		return n.stageYAML(items)
	}
}

func (n *node) stageYAML(items string) mapping {
	env := mapping{"LABEL": n.id + items}
	stage := mapping{"id": n.id, "run": "METHOD=do; . ./call.sh", "inline": n.inline, "env": env}
	if !n.noUndo {
		maps.Copy(stage, mapping{"cancel": "METHOD=undo; . ./call.sh", "cancel_if_failed": n.undoIfFailed})
	}
	if n.flaky {
		env["FLAKY"], stage["retry"] = "yes", mapping{"attempts": 2, "backoff": "200ms"}
	}
	if n.slow {
		env["PAUSE"] = "0.2"
	}
	if n.bulky {
		env["BULKY"] = "yes"
	}
	if n.reads != "" {
		env["FILE"] = "${{ data." + n.reads + ".path }}"
	}
	return stage
}

// unrolled returns the node without loops, and with the label that each stage writes to the ledger as its id.
func (n *node) unrolled(items string) *node {
	flat := *n
	flat.id, flat.children = n.id+items, nil
	if n.kind != loop {
		for _, child := range n.children {
			flat.children = append(flat.children, child.unrolled(items))
		}
		return &flat
	}
	if flat.kind = sequence; n.limit > 1 {
		flat.kind = parallel
	}
	for item := range n.items {
		flat.children = append(flat.children, n.children[0].unrolled(fmt.Sprintf("%s-%d", items, item+1)))
	}
	return &flat
}

func (n *node) stages() (stages []*node) {
	if n.kind == stage {
		return []*node{n}
	}
	for _, child := range n.children {
		stages = slices.Concat(stages, child.stages())
	}
	return stages
}
