package workflows_test

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
	"github.com/sluiceflow/sluice/workflows"
)

func succeed(*flow.Context) error { return nil }

func fail(*flow.Context) error { return errors.New("broken") }

func stage(id string, execute flow.Action) *flow.Node {
	return flow.Func(id, execute).OnCancel(succeed)
}

func run(t *testing.T, node *flow.Node) *flowtest.Result {
	return flowtest.New(t, node).Run(node.ID(), nil)
}

func put(key string, value any) flow.Action {
	return func(ctx *flow.Context) error { return ctx.Set(key, value) }
}

func TestRetriesBackOffAndRecoverComesLast(t *testing.T) {
	var calls []string
	note := func(name string, then flow.Action) flow.Action {
		return func(ctx *flow.Context) error {
			calls = append(calls, fmt.Sprint(name, ctx.Attempt))
			return then(ctx)
		}
	}
	result := run(t, flow.New("f", flow.Func("a", note("execute", fail)).OnRecover(note("recover", succeed)).
		Listen(flow.Listeners{OnStart: note("start", succeed), OnSuccess: note("success", succeed)}).
		Retry(flow.Retry{Attempts: 4, Backoff: time.Minute, MaxBackoff: 3 * time.Minute})))
	assert.Equal(t, []string{"start1", "execute1", "execute2", "execute3", "execute4", "recover4", "success4"}, calls)
	assert.Equal(t, flow.Recovered, result.Stage("a").Status)
	assert.Equal(t, 6*time.Minute, result.Elapsed.Truncate(time.Minute))
}

func TestAPanicIsAFailure(t *testing.T) {
	for _, panics := range []flow.Action{func(*flow.Context) error { panic("oh") }, func(*flow.Context) error { return (*fs.PathError)(nil) }} {
		result := run(t, flow.New("f", stage("a", succeed), stage("b", panics)))
		assert.Equal(t, flow.FailurePanic, result.Failure.Type)
		assert.Equal(t, []string{"a"}, result.Undone)
	}
}

func TestCancellingDuringABackoffUndoesTheStage(t *testing.T) {
	result := flowtest.New(t, flow.New("f", stage("a", fail).Retry(flow.Retry{Attempts: 2, Backoff: time.Hour}))).Cancel(time.Minute).Run("f", nil)
	assert.Equal(t, flow.Cancelled, result.Status)
	assert.Equal(t, []string{"a"}, result.Executed)
	assert.Equal(t, []string{"a"}, result.Undone)
}

func TestEachBranchUndoesWithItsOwnValue(t *testing.T) {
	const item = flow.Param[int]("item")
	var undone sync.Map
	work := flow.Func("work", func(ctx *flow.Context) error {
		n, err := item.Get(ctx)
		return cmp.Or(err, ctx.Set("id", n))
	}).OnCancel(func(ctx *flow.Context) error {
		id, err := flow.Key[int]("id").Get(ctx)
		_, later := flow.Key[bool]("later").Get(ctx)
		undone.Store(ctx.Path, id)
		return cmp.Or(err, later)
	})
	items := func(*flow.Context) ([]int, error) { return []int{10, 11, 12}, nil }
	result := run(t, flow.New("f", flow.ForEach("each", items, item, work).Limit(3), flow.Func("b", put("later", true)), flow.Func("c", fail)))
	assert.Equal(t, flow.Cancelled, result.Status)
	assert.Equal(t, "12", string(result.Data["id"]), "the branch listed last wins")
	for i := range 3 {
		id, _ := undone.Load(fmt.Sprintf("each/each[%d]/work", i))
		assert.Equal(t, 10+i, id)
	}
}

func TestALimitBoundsTheBranchesUnderWay(t *testing.T) {
	var branches []flow.Stage
	for i := range 5 {
		branches = append(branches, flow.WaitFor(fmt.Sprint("w", i), time.Hour))
	}
	assert.Equal(t, 3*time.Hour, run(t, flow.New("f", flow.Parallel("p", branches...).Limit(2))).Elapsed.Truncate(time.Hour))
}

func TestAFalseConditionAndAnEmptyPlanDoNothing(t *testing.T) {
	no := func(*flow.Context) (bool, error) { return false, nil }
	result := run(t, flow.New("f",
		flow.New("inner", stage("a", succeed)).If(no).Hook(flow.HookSkip, flow.Func("skipped", succeed)),
		flow.Dynamic("d", func(*flow.Context) (*flow.Node, error) { return nil, nil }),
		stage("z", succeed)))
	assert.Equal(t, flow.Success, result.Status)
	assert.Equal(t, []string{"inner/on_skip:skipped", "z"}, result.Executed)
}

func TestEveryHookIsToldTheFailure(t *testing.T) {
	var told []string
	tell := flow.Func("tell", func(ctx *flow.Context) error {
		failure, err := ctx.Failure()
		if failure != nil {
			told = append(told, ctx.FlowID+": "+failure.Summary())
		}
		return err
	})
	run(t, flow.New("f", flow.New("done").Hook(flow.HookCancel, tell), flow.Func("b", fail), flow.New("later").Hook(flow.HookSkip, tell)).Hook(flow.HookCancel, tell))
	assert.Equal(t, []string{"f/later: stage b: broken", "f/done: stage b: broken", "f: stage b: broken"}, told)
}

func TestARowOfInlineStagesSeesAndKeepsEveryWrite(t *testing.T) {
	const count = flow.Key[int]("count")
	stages := []flow.Stage{flow.Func("zero", put("count", 0))}
	var undone atomic.Int64
	for i := range 450 {
		stages = append(stages, flow.Func(fmt.Sprint("s", i), func(ctx *flow.Context) error {
			n, err := count.Get(ctx)
			if n == 440 {
				return errors.New("far enough")
			}
			return cmp.Or(err, count.Set(ctx, n+1), ctx.Set("padding", strings.Repeat("x", i%7*400)))
		}).OnCancel(func(ctx *flow.Context) error {
			n, err := count.Get(ctx)
			assert.Equal(t, i+1, n)
			assert.EqualValues(t, 440-i, undone.Add(1))
			return err
		}))
	}
	result := run(t, flow.New("f", stages...).Inline())
	assert.Equal(t, "stage s440: far enough", result.Error)
	assert.Len(t, result.Executed, 442)
	assert.EqualValues(t, 440, undone.Load())
}

// firstThatWorks tries its children in turn, an hour apart, and keeps the data of the one that works.
type firstThatWorks struct{}

func (firstThatWorks) Execute(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) (err error) {
	for i, child := range step.Children() {
		attempt := scope.Fork()
		if err = child.Execute(ctx, attempt); err == nil {
			workflows.SkipAll(ctx, step.Children()[i+1:], scope)
			return scope.Join(attempt)
		}
		_, _ = workflows.Once(ctx, step, fmt.Sprint("pause", i), func(ctx workflow.Context) (bool, error) { return true, workflow.Sleep(ctx, time.Hour) })
	}
	return err
}

func (firstThatWorks) Skip(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) {
	workflows.SkipAll(ctx, step.Children(), scope)
}

func (firstThatWorks) Cancel(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) error {
	return workflows.Reverse(ctx, step.Children(), scope)
}

func TestACustomKindExecutesSkipsAndCancels(t *testing.T) {
	mirrors := flow.Custom("first", "fetch", nil, stage("eu", fail), stage("us", put("from", "us")), stage("asia", succeed))
	kit := flowtest.New(t, flow.New("f", mirrors, flow.Func("load", fail), mirrors.As("again")))
	kit.Kinds = map[string]workflows.Kind{"first": firstThatWorks{}}
	result := kit.Run("f", nil)
	assert.Equal(t, `-> First: fetch |> CANCELLED
  -> Stage: eu |> FAILED with [Error]: broken
  -> Stage: us |> CANCELLED
  -> Stage: asia |> SKIPPED
-> Stage: load |> FAILED with [Error]: broken
-> First: again |> SKIPPED
  -> Stage: eu |> SKIPPED
  -> Stage: us |> SKIPPED
  -> Stage: asia |> SKIPPED
`, result.String())
	assert.JSONEq(t, `"us"`, string(result.Data["from"]))
	assert.Equal(t, time.Hour, result.Elapsed.Truncate(time.Hour))
}

func TestAFlowThatFailsInsideACustomKindUndoesItself(t *testing.T) {
	kit := flowtest.New(t, flow.New("f", flow.Custom("first", "carriers", nil, flow.New("x", stage("a", succeed), stage("b", fail)), stage("y", succeed))))
	kit.Kinds = map[string]workflows.Kind{"first": firstThatWorks{}}
	result := kit.Run("f", nil)
	assert.Equal(t, flow.Success, result.Status)
	assert.Equal(t, []string{"carriers/x/a"}, result.Undone)
}
