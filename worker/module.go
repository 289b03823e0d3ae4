package worker

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/fx"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
)

// Module runs a [Worker] for as long as the fx application, and provides it and its
// [starter.Engine]. It uses the application's [Config] if there is one, and the flows of [Flows] and [ProvideFlow].
var Module = fx.Module("sluice",
	fx.Provide(newManaged, func(w *Worker) *starter.Engine { return w.Engine() }),
	fx.Invoke(func(*Worker) {}),
)

const flowGroup = `group:"sluice.flows"`

// Flows gives [Module] flows that are already built.
func Flows(flows ...*flow.Node) fx.Option {
	options := make([]fx.Option, len(flows))
	for i, node := range flows {
		options[i] = ProvideFlow(func() *flow.Node { return node })
	}
	return fx.Options(options...)
}

// ProvideFlow gives [Module] a constructor that returns a *flow.Node, so that the flow's stages get their dependencies from fx.
func ProvideFlow(constructor any) fx.Option {
	return fx.Provide(fx.Annotate(constructor, fx.ResultTags(flowGroup)))
}

type dependencies struct {
	fx.In
	Lifecycle fx.Lifecycle
	Config    Config       `optional:"true"`
	Flows     []*flow.Node `group:"sluice.flows"`
}

func newManaged(in dependencies) (*Worker, error) {
	// Fx gives a group in no fixed order.
	slices.SortFunc(in.Flows, func(a, b *flow.Node) int { return strings.Compare(a.ID(), b.ID()) })
	in.Config.Flows = slices.Concat(in.Config.Flows, in.Flows)
	w, err := New(context.Background(), in.Config)
	if err == nil {
		in.Lifecycle.Append(fx.Hook{OnStart: w.Start, OnStop: w.stopInTime})
	}
	return w, err
}

// stopInTime gives stages half of the application's time to finish. Once it is used up, fx runs no further hook.
func (w *Worker) stopInTime(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return w.Stop(ctx)
}
