package services

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"go.temporal.io/server/common"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/resource"
	"go.temporal.io/server/common/rpc"
	"google.golang.org/grpc"

	"github.com/sluiceflow/sluice/embedded/internal/link"
)

// A server does not stop while a client owes it the HTTP/2 greeting.
const greetingTimeout = 3 * time.Second

// network holds each service's endpoint and the connection to it that the others share.
type network struct {
	endpoints map[primitives.ServiceName]*link.Endpoint
	conns     map[primitives.ServiceName]*grpc.ClientConn
	gate      *gate
}

func newNetwork(logger log.Logger) *network {
	n := &network{
		endpoints: map[primitives.ServiceName]*link.Endpoint{},
		conns:     map[primitives.ServiceName]*grpc.ClientConn{},
		gate:      newGate(),
	}
	stockOptions := resource.PerServiceDialOptionsProvider(logger)
	for _, name := range []primitives.ServiceName{
		primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService,
	} {
		endpoint := link.NewEndpoint()
		conn, err := rpc.Dial("passthrough:///"+string(name), nil, logger, metrics.NoopMetricsHandler, append(stockOptions[name],
			grpc.WithContextDialer(endpoint.Dial), grpc.WithChainUnaryInterceptor(finishTaskStart, endpoint.Call))...)
		if err != nil {
			logger.Fatal("invalid gRPC options", tag.Error(err))
		}
		n.endpoints[name], n.conns[name] = endpoint, conn
	}
	return n
}

func (n *network) close() error {
	var errs []error
	for name, conn := range n.conns {
		_ = conn.Close() // Temporal's clients may have closed it
		errs = append(errs, n.endpoints[name].Close())
	}
	return errors.Join(errs...)
}

// finishTaskStart lets a poll that has found a task deliver it although the gate is closing.
// A task that is recorded as started and then dropped would have to time out.
func finishTaskStart(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if deadline, ok := ctx.Deadline(); ok && strings.HasSuffix(method, "TaskStarted") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	return invoker(ctx, method, request, reply, conn, options...)
}

// rpcFactory is the network as one service sees it.
type rpcFactory struct {
	*network
	service primitives.ServiceName
}

func (f rpcFactory) GetGRPCListener() net.Listener { return f.endpoints[f.service] }

func (f rpcFactory) GetInternodeGRPCServerOptions() ([]grpc.ServerOption, error) {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(f.endpoints[f.service].Learn)}, nil
}

func (f rpcFactory) GetFrontendGRPCServerOptions() ([]grpc.ServerOption, error) {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(f.endpoints[f.service].Learn, f.gate.intercept),
		grpc.ConnectionTimeout(greetingTimeout),
	}, nil
}

func (f rpcFactory) CreateLocalFrontendGRPCConnection() *grpc.ClientConn {
	return f.conns[primitives.FrontendService]
}

// CreateRemoteFrontendGRPCConnection is asked for this cluster too, and there is no other.
func (f rpcFactory) CreateRemoteFrontendGRPCConnection(string) *grpc.ClientConn {
	return f.conns[primitives.FrontendService]
}

func (f rpcFactory) CreateHistoryGRPCConnection(string) *grpc.ClientConn {
	return f.conns[primitives.HistoryService]
}

func (f rpcFactory) CreateMatchingGRPCConnection(string) *grpc.ClientConn {
	return f.conns[primitives.MatchingService]
}

// CreateLocalFrontendHTTPClient returns a client with no address. Only Nexus uses the HTTP API.
func (f rpcFactory) CreateLocalFrontendHTTPClient() (*common.FrontendHTTPClient, error) {
	return &common.FrontendHTTPClient{}, nil
}
