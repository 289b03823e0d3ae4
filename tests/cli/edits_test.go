package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRetryRunsTheFixedCommandOfALoop(t *testing.T) {
	t.Parallel()
	loop := func(keys string) string {
		return "flows: {f: {strategy: ignore_on_error, stages: [{id: l, for_each: [1, 2], " + keys + "}]}}"
	}
	p := newProject(t, loop(`stages: [{id: a, run: echo old >> ledger; exit 1}]`))
	p.Run(3, "run", "f", "--id", "before")
	p.Write("sluice.yaml", loop(`params: {x: 1}, stages: [{id: a, run: echo new >> ledger}]`))
	p.Run(0, "retry", "before")
	p.Run(0, "run", "f")
	assert.Equal(t, []string{"old", "new", "new", "new", "new"}, p.Lines("ledger"))
}
