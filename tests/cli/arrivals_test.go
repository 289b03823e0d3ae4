package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
)

const arrivals = `
inboxes:
  drop: {dir: in, ready: rename}
flows:
  plain:
    stages: [{id: nothing, run: "true"}]
  rates:
    stages: [{id: rates, wait: {file: "rates_{day}.csv"}}]
  paid:
    params: {order: null}
    stages: [{id: payment, wait: {event: paid, key: "${{ params.order }}"}}]
`

func TestSendKeepsEveryDigitFromEachSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, arrivals)
	const data = `{"cents": 123456789012345678901234567890.10}`
	assert.Equal(t, "early\n", p.Run(0, "send", "paid", "--key", "flag", "--id", "early", "--data", data).Stdout())
	p.Up()
	p.Write("data.json", "\ufeff"+data+"\r\n")
	p.Run(0, "send", "paid", "--key", "file", "--data", "@data.json", "--offset", "010")
	p.Run(0, "run", "paid", "--param", "order=stdin", "--id", "stdin", "--detach")
	testcli.Await(t, "the trigger", func() bool { return len(testcli.Decode[[]starter.Trigger](p.Run(0, "triggers", "--json"))) == 1 })
	assert.Regexp(t, `stdin +payment +event .*paid`, p.Run(0, "triggers").Stdout())
	assert.Regexp(t, `Waiting: +payment for .*paid`, p.Run(0, "status", "stdin").Stdout())
	piped := p.Command("send", "paid", "--key", "stdin", "--data", "-")
	piped.Stdin = strings.NewReader(data)
	testcli.Start(t, piped).Expect(0)

	for _, key := range []string{"flag", "file", "stdin"} {
		p.Run(0, "run", "paid", "--param", "order="+key, "--id", key, "--json").Says(`"cents": 123456789012345678901234567890.10`)
	}
	assert.Equal(t, int64(10), *report(p, 0, "status", "file").Events[0].Offset)
	assert.Empty(t, p.Files())
	assert.Len(t, p.Files("--kind", "event"), 3)

	p.Write("big.json", `"`+strings.Repeat("x", flow.MaxEventData)+`"`)
	p.Run(2, "send", "paid", "--data", "@big.json").Says("over the limit")
}

func TestFilesWithNothingRunning(t *testing.T) {
	t.Parallel()
	p := newProject(t, arrivals)
	p.Write("in/rates_1.csv", "1")
	p.Write("in/rate_2.csv", "2")
	p.Run(0, "run", "plain")
	require.FileExists(t, p.Path("in/rates_1.csv"), "a flow that waits for nothing took from the inbox")

	repairs := testcli.Decode[[]sweep.Repair](p.Run(0, "sweep", "--json"))
	require.Len(t, repairs, 2)
	assert.Equal(t, sweep.FileWithoutRecord, repairs[0].Rule)
	unexpected := p.Files("--reason", "unexpected")
	require.Len(t, unexpected, 1)
	p.Run(0, "files", "show", unexpected[0].ID).Says(`"rates_{day}.csv", which rates/rates expects`)

	waiting := p.Files("--state", "waiting", "--flow", "rates", "--name", "RATES_*", "--since", "1h")
	require.Len(t, waiting, 1)
	id := waiting[0].ID
	assert.Equal(t, flow.ReasonCancelled, testcli.Decode[flow.Record](p.Run(0, "files", "cancel", id, "--json")).Reason)
	p.Run(0, "files", "requeue", id).Says("waiting")
	p.Run(0, "run", "rates", "--id", "r").Says("rates_1.csv")
	p.Run(1, "files", "cancel", id).Says("consumed")

	p.Run(0, "files", "prune").Says("Nothing to prune")
	p.Run(0, "files", "prune", "--older-than", "0", "--dry-run").Says("Would delete 1 file")
	assert.FileExists(t, waiting[0].Path)
	p.Run(0, "files", "prune", "--older-than", "0").Says(id)
	assert.NoFileExists(t, waiting[0].Path)
	assert.FileExists(t, unexpected[0].Path)
}
