package worker

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
)

// cutOff ends the context of each activity when work ends. The SDK's BackgroundActivityContext
// would too, but it then reports a local activity at once, while its stage is still running.
type cutOff struct {
	interceptor.WorkerInterceptorBase
	work context.Context
}

func (c *cutOff) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &cutOffActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, c.work}
}

type cutOffActivity struct {
	interceptor.ActivityInboundInterceptorBase
	work context.Context
}

func (c *cutOffActivity) ExecuteActivity(ctx context.Context, input *interceptor.ExecuteActivityInput) (result any, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.work, cancel)()
	if c.work.Err() != nil {
		err = errors.New("the worker is stopping")
	} else {
		result, err = c.Next.ExecuteActivity(ctx, input)
	}
	if err != nil && c.work.Err() != nil && activity.GetInfo(ctx).IsLocalActivity {
		// Any other error would be retried here for ever. After this one the run calls again, on the next worker.
		return nil, temporal.NewCanceledError()
	}
	return result, err
}
