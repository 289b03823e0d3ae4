package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testbin"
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

func (p *project) files(args ...string) []flow.Record {
	p.t.Helper()
	return decode[[]flow.Record](p.sluice(0, append([]string{"files", "--json"}, args...)...))
}

func TestSendKeepsEveryDigitFromEachSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, arrivals)
	const data = `{"cents": 123456789012345678901234567890.10}`
	assert.Equal(t, "early\n", p.sluice(0, "send", "paid", "--key", "flag", "--id", "early", "--data", data).stdout.String())
	p.up()
	p.write("data.json", "\ufeff"+data+"\r\n")
	p.sluice(0, "send", "paid", "--key", "file", "--data", "@data.json", "--offset", "010")
	p.sluice(0, "run", "paid", "--param", "order=stdin", "--id", "stdin", "--detach")
	p.eventually("the trigger", func() bool { return len(decode[[]starter.Trigger](p.sluice(0, "triggers", "--json"))) == 1 })
	assert.Regexp(t, `stdin +payment +event .*paid`, p.sluice(0, "triggers").stdout.String())
	assert.Regexp(t, `Waiting: +payment for .*paid`, p.sluice(0, "status", "stdin").stdout.String())
	piped := p.prepare(testbin.Path(t), "send", "paid", "--key", "stdin", "--data", "-")
	piped.command.Stdin = strings.NewReader(data)
	piped.start().exits(0)

	for _, key := range []string{"flag", "file", "stdin"} {
		p.sluice(0, "run", "paid", "--param", "order="+key, "--id", key, "--json").says(`"cents": 123456789012345678901234567890.10`)
	}
	assert.Equal(t, int64(10), *p.report(0, "status", "file").Events[0].Offset)
	assert.Empty(t, p.files())
	assert.Len(t, p.files("--kind", "event"), 3)

	p.write("big.json", `"`+strings.Repeat("x", flow.MaxEventData)+`"`)
	p.sluice(2, "send", "paid", "--data", "@big.json").says("over the limit")
}

func TestFilesWithNothingRunning(t *testing.T) {
	t.Parallel()
	p := newProject(t, arrivals)
	p.write("in/rates_1.csv", "1")
	p.write("in/rate_2.csv", "2")
	p.sluice(0, "run", "plain")
	require.FileExists(t, p.path("in/rates_1.csv"), "a flow that waits for nothing took from the inbox")

	repairs := decode[[]sweep.Repair](p.sluice(0, "sweep", "--json"))
	require.Len(t, repairs, 2)
	assert.Equal(t, sweep.FileWithoutRecord, repairs[0].Rule)
	unexpected := p.files("--reason", "unexpected")
	require.Len(t, unexpected, 1)
	p.sluice(0, "files", "show", unexpected[0].ID).says(`"rates_{day}.csv", which rates/rates expects`)

	waiting := p.files("--state", "waiting", "--flow", "rates", "--name", "RATES_*", "--since", "1h")
	require.Len(t, waiting, 1)
	id := waiting[0].ID
	assert.Equal(t, flow.ReasonCancelled, decode[flow.Record](p.sluice(0, "files", "cancel", id, "--json")).Reason)
	p.sluice(0, "files", "requeue", id).says("waiting")
	p.sluice(0, "run", "rates", "--id", "r").says("rates_1.csv")
	p.sluice(1, "files", "cancel", id).says("consumed")

	p.sluice(0, "files", "prune").says("Nothing to prune")
	p.sluice(0, "files", "prune", "--older-than", "0", "--dry-run").says("Would delete 1 file")
	assert.FileExists(t, waiting[0].Path)
	p.sluice(0, "files", "prune", "--older-than", "0").says(id)
	assert.NoFileExists(t, waiting[0].Path)
	assert.FileExists(t, unexpected[0].Path)
}
