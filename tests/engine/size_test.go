package engine

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/tests/harness"
)

const many = 10_000

// tally checks that each of many numbered stages is done once, and undone once with its own data.
type tally struct {
	count, done, undone atomic.Int64
	ordered             bool
}

const item = flow.Param[int64]("item")

func (c *tally) stage(id string, number func(*flow.Context) (int64, error)) *flow.Node {
	return flow.Func(id, func(ctx *flow.Context) error {
		n, err := number(ctx)
		if c.done.Add(1); n == c.count.Load()-1 {
			return errBroken
		}
		return cmp.Or(err, ctx.Set("mine", n), ctx.Set(fmt.Sprint("key", n), n))
	}).OnCancel(func(ctx *flow.Context) error {
		n, err := number(ctx)
		mine, readErr := flow.Key[int64]("mine").Get(ctx)
		if undone := c.undone.Add(1); mine != n || c.ordered && n != c.count.Load()-1-undone {
			return fmt.Errorf("undo number %d is of stage %d and sees %d", undone, n, mine)
		}
		return cmp.Or(err, readErr)
	})
}

func (c *tally) forEach(count int) *flow.Node {
	c.count.Store(int64(count))
	return flow.ForEach("each", func(*flow.Context) (items []int64, err error) {
		for i := range count {
			items = append(items, int64(i))
		}
		return items, nil
	}, item, c.stage("work", item.Get))
}

func (c *tally) stages(count int) (stages []flow.Stage) {
	c.count.Store(int64(count))
	for i := range count {
		stages = append(stages, c.stage(fmt.Sprint("s", i), func(*flow.Context) (int64, error) { return int64(i), nil }))
	}
	return stages
}

func TestTenThousandStagesAreUndoneWhenTheLastFails(t *testing.T) {
	for name, build := range map[string]func(*tally) *flow.Node{
		"sequence": func(c *tally) *flow.Node {
			c.ordered = true
			return flow.New("f", c.stages(many)...)
		},
		"for each, inline": func(c *tally) *flow.Node {
			c.ordered = true
			return flow.New("f", c.forEach(many)).Inline()
		},
		"for each, side by side": func(c *tally) *flow.Node { return flow.New("f", c.forEach(many).Limit(many)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var c tally
			engine := harness.Engine(t, build(&c))
			report, err := engine.Execute(t.Context(), "f", nil)
			require.ErrorIs(t, err, flow.ErrCancelled)
			assert.EqualValues(t, many, c.done.Load())
			assert.EqualValues(t, many-1, c.undone.Load())
			assert.Len(t, report.Data, many)
		})
	}
}

func TestAStagesInputDoesNotGrowWithTheContext(t *testing.T) {
	t.Parallel()
	var c tally
	large := flow.Func("large", func(ctx *flow.Context) error { return ctx.Set("large", noise(20_000)) })
	engine := harness.Engine(t, flow.New("f", large, flow.New("rest", c.stages(150)...)))
	report := harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
	events, err := history.Fetch(harness.Context(t), engine.Client(), engine.WorkflowID(report.ID), "")
	require.NoError(t, err)
	require.Greater(t, len(events), 1_000)
	for _, event := range events {
		assert.Less(t, event.GetActivityTaskScheduledEventAttributes().GetInput().Size(), 3_000)
	}
}

// noise is text that compresses badly.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

func TestPassingALimitFailsTheStageAndUndoesTheFlow(t *testing.T) {
	t.Parallel()
	writers := func(count, size int, key func(int) string) (stages []flow.Stage) {
		for i := range count {
			stages = append(stages, flow.Func(fmt.Sprint("w", i), func(ctx *flow.Context) error { return ctx.Set(key(i), noise(size)) }).OnCancel(succeed))
		}
		return stages
	}
	own, same := func(i int) string { return fmt.Sprint("k", i) }, func(int) string { return "k" }
	items := func(*flow.Context) ([]int64, error) { return make([]int64, flow.MaxStages), nil }
	for name, c := range map[string]struct {
		node *flow.Node
		want string
	}{
		"output":         {flow.New("n", writers(1, 3<<20, own)...), "over the limit of 1048576; keep large data in files"},
		"inline output":  {flow.New("n", writers(1, 100<<10, own)...).Inline(), "for an inline stage"},
		"context":        {flow.New("n", writers(3, 400<<10, own)...), "the run's data would be"},
		"join":           {flow.Parallel("n", writers(3, 400<<10, own)...), "the run's data would be"},
		"memory":         {flow.New("n", writers(10, 500<<10, same)...), "the run must remember"},
		"inline memory":  {flow.Parallel("n", writers(200, 60<<10, same)...).Inline(), "the run must remember"},
		"wide outputs":   {flow.Parallel("n", writers(100, 900<<10, same)...), "for each of this many parallel stages"},
		"largest branch": {flow.Parallel("n", writers(16, 1000<<10, same)...), "the run must remember"},
		"stage count":    {flow.ForEach("n", items, item, flow.Func("s", succeed)), "more than 100000 stages"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var j journal
			engine := harness.Engine(t, flow.New("f", j.stage("first", succeed), c.node).OnCancel(j.action("alert", succeed)))
			report := harness.Finish(t, engine, harness.Begin(t, engine, "f", nil), flow.Cancelled)
			assert.Contains(t, report.Error, c.want)
			assert.Equal(t, flow.FailureLimit, report.Failure.Type)
			assert.Equal(t, []string{"first", "undo first", "alert"}, j.take())
			for _, stage := range report.All() {
				assert.Contains(t, []flow.Status{flow.Cancelled, flow.Skipped, flow.Success}, stage.Status, stage.ID)
			}
		})
	}
}

func TestOversizedInputIsRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	engine := harness.Engine(t, flow.New("f"))
	_, err := engine.ExecuteAsync(harness.Context(t), "f", flow.Params{"p": noise(flow.MaxContext)})
	require.ErrorContains(t, err, "over the limit")
	_, err = engine.Send(harness.Context(t), starter.Event{Name: "e", Data: noise(flow.MaxEventData)})
	require.ErrorContains(t, err, "over the limit")
	assert.Empty(t, states(t, engine))
}
