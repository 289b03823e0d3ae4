package services

import (
	"context"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// drainTimeout is how long a call that is not a long poll may hold up a stop.
const drainTimeout = 250 * time.Millisecond

// ErrStopping answers the calls that a stopping server leaves to the next host.
var ErrStopping = status.Error(codes.Unavailable, "the embedded server is stopping")

// gate sees every call to the frontend. Closing it sends callers to the next host with an error
// that they retry, and without the second that Temporal grants each long poll.
type gate struct {
	calls                sync.RWMutex // each call in progress holds it for reading
	closing, overdue     context.Context
	beginClose, timeIsUp context.CancelFunc

	schedulesUsed chan struct{}
}

func newGate() *gate {
	g := &gate{schedulesUsed: make(chan struct{}, 1)}
	g.closing, g.beginClose = context.WithCancel(context.Background())
	g.overdue, g.timeIsUp = context.WithCancel(context.Background())
	return g
}

// close returns when no call is in progress, and keeps all later ones out.
func (g *gate) close() {
	g.beginClose()
	defer time.AfterFunc(drainTimeout, g.timeIsUp).Stop()
	g.calls.Lock()
}

func (g *gate) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !g.calls.TryRLock() {
		return nil, ErrStopping
	}
	defer g.calls.RUnlock()

	method := path.Base(info.FullMethod)
	if strings.Contains(method, "Schedule") {
		select {
		case g.schedulesUsed <- struct{}{}:
		default:
		}
	}
	end := g.overdue
	if strings.HasPrefix(method, "Poll") || method == "GetWorkflowExecutionHistory" {
		end = g.closing
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(end, cancel)()

	response, err := handler(ctx, request)
	if err != nil && end.Err() != nil {
		return nil, ErrStopping
	}
	return response, err
}
