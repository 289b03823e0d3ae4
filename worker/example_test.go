package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"go.temporal.io/sdk/workflow"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
	"github.com/sluiceflow/sluice/worker"
	"github.com/sluiceflow/sluice/workflows"
)

// firstOf is a kind of node that tries its children in order until one succeeds.
type firstOf struct{}

func (firstOf) Execute(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) (err error) {
	children := step.Children()
	for i, child := range children {
		if err = child.Execute(ctx, scope); err == nil {
			workflows.SkipAll(ctx, children[i+1:], scope)
			break
		}
	}
	return err
}

func (firstOf) Skip(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) {
	workflows.SkipAll(ctx, step.Children(), scope)
}

func (firstOf) Cancel(ctx workflow.Context, step *workflows.Step, scope *workflows.Scope) error {
	return workflows.Reverse(ctx, step.Children(), scope)
}

func Example_customKind() {
	down := func(*flow.Context) error { return errors.New("no answer") }
	up := func(*flow.Context) error { return nil }

	kinds := map[string]workflows.Kind{"first_of": firstOf{}}
	fetch := flow.New("fetch", flow.Custom("first_of", "mirrors", nil,
		flow.Func("paris", down), flow.Func("oslo", up), flow.Func("lima", up),
	))

	kit := flowtest.New(new(testing.T), fetch)
	kit.Kinds = kinds // a worker takes them as Config.Kinds
	fmt.Print(kit.Run("fetch", nil))
	// Output:
	// -> FirstOf: mirrors |> SUCCESS
	//   -> Stage: paris |> FAILED with [Error]: no answer
	//   -> Stage: oslo |> SUCCESS
	//   -> Stage: lima |> SKIPPED
}

// This worker needs no fx. It dials the server in TEMPORAL_ADDRESS, localhost:7233 by default.
func ExampleNew() {
	ctx := context.Background()
	hello := flow.New("hello", flow.Func("greet", func(ctx *flow.Context) error { return ctx.Set("greeting", "hello") }))

	w, err := worker.New(ctx, worker.Config{Flows: []*flow.Node{hello}})
	if err == nil {
		err = w.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	report, err := w.Engine().Execute(ctx, "hello", nil)
	fmt.Print(report)
	if err := errors.Join(err, w.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
}
