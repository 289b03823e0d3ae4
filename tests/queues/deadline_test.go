package queues

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/starter"
)

func longAgo(id string) *flow.Node {
	return flow.WaitUntil(id, func(*flow.Context) (time.Time, error) { return time.Unix(1, 0), nil })
}

func TestTimeDoesNotOvertakeWhatHasCome(t *testing.T) {
	t.Parallel()
	paid := flow.WaitEvent("paid", "paid").Key(func(*flow.Context) (string, error) { return "", nil })
	nothing, done := flow.Func("s", func(*flow.Context) error { return nil }), func(ctx *flow.Context) (bool, error) {
		batch, err := rows.Get(ctx)
		return batch.Count == 600, err
	}
	for name, wait := range map[string]*flow.Node{
		"a timeout":               paid.Timeout(time.Nanosecond),
		"a cascade's timeout":     flow.WaitAll("all", paid).Timeout(time.Nanosecond),
		"a timer before it":       flow.WaitAny("any", longAgo("cutoff"), paid),
		"a timer after it":        flow.WaitAny("any", paid, longAgo("cutoff")),
		"a timer further out":     flow.WaitAny("any", flow.WaitAll("cutoffs", longAgo("cutoff")), flow.WaitAll("all", paid)),
		"a timer beside a stream": flow.WaitAny("any", longAgo("cutoff"), flow.WaitAll("all", paid, flow.Stream("rows", "row", nothing).Timeout(time.Hour).Until(done))),
		"a sibling's timeout":     flow.WaitAny("any", flow.WaitEvent("other", "other").Timeout(time.Nanosecond).ContinueOnTimeout(), paid),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, flow.New("f", wait))
			p.config.HistoryLength = 1 // the run is always about to continue as new
			p.start().send(append(slices.Repeat([]starter.Event{{Name: "row"}}, 600), event("paid", "early"))...)
			assert.Len(t, p.finish(p.begin("f", nil), flow.Success).Events, 1)
			assert.Equal(t, flow.StateConsumed, p.records(starter.FileFilter{Name: "paid"})[0].State)
		})
	}
}

func TestWhatCameWhileNoWorkerRanBeatsADeadlineOfThatTime(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitEvent("paid", "paid"), flow.WaitFile("rates", "rates")).Timeout(10*time.Second)))
	run := p.withInbox(dirinbox.Config{Settle: 3 * time.Second}).start().beginWaiting("f", nil, 2)
	p.stop()
	p.send(event("paid", "in time"))
	require.NoError(t, os.WriteFile(filepath.Join(p.inbox, "rates"), []byte("1"), 0o600))
	time.Sleep(time.Until(p.triggers()[0].Deadline))
	p.start().finish(run, flow.Success)
	p.await("in time consumed", "rates consumed")
}

func TestAStreamTakesWhatCameBeforeItsDeadlineAndThenEnds(t *testing.T) {
	t.Parallel()
	var p *project
	p = newProject(t, flow.New("f", flow.Stream("rows", "row", flow.Func("more", func(ctx *flow.Context) error {
		_, err := p.Send(ctx, starter.Event{Name: "row"})
		return err
	})).Timeout(time.Nanosecond).ContinueOnTimeout()))
	p.start().send(slices.Repeat([]starter.Event{{Name: "row"}}, 1_200)...)
	result := waited(t, p.finish(p.begin("f", nil), flow.Success), "rows")
	assert.True(t, result.TimedOut)
	assert.GreaterOrEqual(t, result.Count, 1_200)
}

func TestAnAllThatGoesOnHasWhatItConsumedInItsResult(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitAll("all", flow.WaitEvent("votes", "vote").Count(3), flow.WaitEvent("none", "none")).
		Timeout(time.Nanosecond).ContinueOnTimeout())).start()
	p.send(event("vote", "a"), event("vote", "b"))
	result, err := flow.Key[map[string]json.RawMessage]("all").In(p.finish(p.begin("f", nil), flow.Success).Data)
	require.NoError(t, err)
	var votes flow.Waited
	require.NoError(t, json.Unmarshal(result["votes"], &votes))
	assert.Len(t, votes.Events, 2)
	assert.NotContains(t, result, "none")
	p.await("a consumed", "b consumed")
}

func TestAWaitThatGetsNoFileLeavesNoEarlierOneInItsPlace(t *testing.T) {
	t.Parallel()
	var seen ledger
	days := func(*flow.Context) ([]string, error) { return []string{"1", "2"}, nil }
	p := newProject(t, flow.New("f", flow.ForEach("days", days, flow.Param[string]("day"),
		fileOfDay("w", "day_{day}").Timeout(time.Nanosecond).ContinueOnTimeout(),
		flow.Func("load", func(ctx *flow.Context) error {
			file, err := ctx.File()
			if file != nil {
				seen.note(file.Name)
			}
			return err
		})))).start()
	p.drop("day_1", "1")
	p.await("day_1 waiting")
	p.finish(p.begin("f", nil), flow.Success)
	assert.Equal(t, []string{"day_1"}, seen.all())
}

func TestAFlowsTimeoutNamesWhatItsWaitLacks(t *testing.T) {
	t.Parallel()
	p := newProject(t, flow.New("f", flow.WaitFile("w", "rates.csv")).Timeout(time.Hour)).start()
	p.beginWaiting("f", nil, 1)
	assert.False(t, p.triggers()[0].Deadline.IsZero())

	result := flowtest.New(t, p.config.Flows...).Run("f", nil)
	assert.Equal(t, "stage w: flow f timed out after 1h0m0s waiting for rates.csv", result.Error)
}
