package flowfile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
)

// refOf finds the name of the code of flow f's stage a as a run does, and checks that all of the flow's code is there.
func refOf(t *testing.T, project *flowfile.Project) (found string) {
	var walk func(ref string, shape *flow.Shape)
	walk = func(ref string, shape *flow.Shape) {
		for _, name := range shape.Funcs {
			require.Contains(t, project.Catalog.Code(ref).Funcs, name, ref)
		}
		if shape.Kind == flow.KindStage {
			require.NotNil(t, project.Catalog.Code(ref).Execute, ref)
			if shape.ID == "a" {
				found = ref
			}
		}
		for _, child := range shape.Children {
			walk(flow.ChildRef(ref, "", child), child)
		}
		for hook, child := range shape.Hooks {
			walk(flow.ChildRef(ref, hook, child), child)
		}
	}
	walk("f", shapeOf(t, project, "f"))
	return found
}

func TestEditsThatKeepTheIDsKeepTheRefs(t *testing.T) {
	const stages = `[{id: a, run: x}]`
	for _, keys := range []string{
		`stages: ` + stages,
		`stages: ` + stages + `, params: {x: "${{ params.item }}"}`,
		`stages: ` + stages + `, if: params.item > 1`,
		`stages: ` + stages + `, strategy: ignore_on_error, on_error: {run: x}`,
		`parallel: ` + stages,
		`use: used`,
	} {
		project := load(t, oneStage(`{id: l, for_each: [1], `+keys+`}`)+"  used: {stages: "+stages+"}\n")
		assert.Equal(t, "f/l/body/a", refOf(t, project), keys)
	}

	conditional := flow.Func("own", func(*flow.Context) error { return nil }).If(func(*flow.Context) (bool, error) { return true, nil })
	for stage, want := range map[string]string{
		`{id: a, use: own}`:                                     "f/a",
		`{id: a, use: own, if: data.on}`:                        "f/a",
		`{id: a, use: own, for_each: [1]}`:                      "f/a/body/a",
		`{id: a, use: own, for_each: [1], if: params.item > 1}`: "f/a/body/a",
	} {
		assert.Equal(t, want, refOf(t, load(t, oneStage(stage), conditional)), stage)
	}
}
