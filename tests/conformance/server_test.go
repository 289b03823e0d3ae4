package conformance

import (
	"testing"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestASampleOnARealServer(t *testing.T) {
	modes := []struct {
		name          string
		inline        bool
		historyLength int
	}{
		{name: "ordinary"},
		{name: "inline", inline: true},
		// The run continues as new after almost every call, so each step must be rebuilt from what it remembers.
		{name: "continued", historyLength: 1},
	}
	for offset, mode := range modes {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()
			var sample []testCase
			var flows []*flow.Node
			witnesses := map[string]*witness{}
			for i, c := range loadCases(t) {
				if i%5 != offset {
					continue
				}
				witnesses[c.Name] = newWitness(t)
				built := witnesses[c.Name].build(c.Flow).As(c.Name)
				if mode.inline {
					built = built.Inline()
				}
				sample, flows = append(sample, c), append(flows, built)
			}
			config := harness.Config(t, flows...)
			config.HistoryLength = mode.historyLength
			engine := harness.Start(t, config).Engine()
			ids := make([]string, len(sample))
			for i, c := range sample {
				ids[i] = harness.Begin(t, engine, c.Name, nil)
			}
			for i, c := range sample {
				t.Run(c.Name, func(t *testing.T) {
					witnesses[c.Name].verify(t, c, harness.Finish(t, engine, ids[i], c.Expect.Status))
				})
			}
		})
	}
}
