package flowfile

import (
	"maps"
	"slices"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

// advice gathers what is needed for warnings. A flow can be written out many
// times, so nothing is said until all of them have been seen.
type advice struct {
	// undoable counts the nodes built so far whose undo can fail.
	undoable int
	hooks    map[place]hookFate
	declared map[string]bool
	// reads holds the first place that reads each parameter.
	reads map[string]place
}

// hookFate is empty for a hook that can run.
type hookFate struct{ message, hint string }

func newAdvice() advice {
	return advice{hooks: map[place]hookFate{}, declared: map[string]bool{}, reads: map[string]place{}}
}

func (a *advice) hook(hook flow.Hook, at place, s scope, canFailToUndo bool) {
	var fate hookFate
	switch {
	case hook == flow.HookError && s.strategy != flow.IgnoreOnError:
		fate = hookFate{"on_error can never run: under cancel_on_error a failure runs on_cancel", "use on_cancel, or set strategy: ignore_on_error"}
	case hook == flow.HookSkip && s.depth == 0:
		fate = hookFate{"on_skip can never run: only a nested flow is skipped, and no stage uses this one", ""}
	case hook == flow.HookCancelError && !canFailToUndo:
		fate = hookFate{"on_cancel_error can never run: nothing in this flow has a cancel", ""}
	}
	if earlier, seen := a.hooks[at]; !seen || earlier != (hookFate{}) {
		a.hooks[at] = fate
	}
}

func (a *advice) declare(params ...string) {
	for _, name := range params {
		a.declared[name] = true
	}
}

func (a *advice) read(at place, params []string) {
	for _, name := range params {
		if _, seen := a.reads[name]; !seen {
			a.reads[name] = at
		}
	}
}

func (a *advice) give() {
	for at, fate := range a.hooks {
		if fate.message != "" {
			at.warn(fate.hint, "%s", fate.message)
		}
	}
	declared := slices.Sorted(maps.Keys(a.declared))
	for _, name := range slices.Sorted(maps.Keys(a.reads)) {
		if at := a.reads[name]; !a.declared[name] && len(at.doc.findings.warnings) < MaxProblems {
			hint := "add it to the flow's params"
			if nearest, ok := text.Nearest(name, declared); ok {
				hint = suggest(name, []string{nearest})
			}
			at.warn(hint, "no flow has the parameter %q", name)
		}
	}
}
