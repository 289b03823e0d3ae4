package services

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"go.temporal.io/server/common"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/rpc"
	"google.golang.org/grpc"

	"github.com/sluiceflow/sluice/embedded/internal/link"
)

// A server does not stop while a client owes it the HTTP/2 greeting.
const greetingTimeout = 3 * time.Second

// network holds each service's endpoint and the connections between the services.
type network struct {
	logger    log.Logger
	endpoints map[primitives.ServiceName]*link.Endpoint
	gate      *gate

	mu    sync.Mutex
	conns []*grpc.ClientConn
}

func newNetwork(logger log.Logger) *network {
	return &network{logger: logger, gate: newGate(), endpoints: map[primitives.ServiceName]*link.Endpoint{
		primitives.FrontendService: link.NewEndpoint(),
		primitives.HistoryService:  link.NewEndpoint(),
		primitives.MatchingService: link.NewEndpoint(),
		primitives.WorkerService:   link.NewEndpoint(),
	}}
}

func (n *network) connect(service primitives.ServiceName) *grpc.ClientConn {
	endpoint := n.endpoints[service]
	conn, err := rpc.Dial("passthrough:///"+string(service), nil, n.logger, metrics.NoopMetricsHandler,
		grpc.WithContextDialer(endpoint.Dial), grpc.WithChainUnaryInterceptor(finishTaskStart, endpoint.Call))
	if err != nil {
		n.logger.Fatal("invalid gRPC options", tag.Error(err))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, conn)
	return conn
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close() // Temporal closes some of them itself
	}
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
	return f.connect(primitives.FrontendService)
}

// CreateRemoteFrontendGRPCConnection is asked for this cluster too, and there is no other.
func (f rpcFactory) CreateRemoteFrontendGRPCConnection(string) *grpc.ClientConn {
	return f.connect(primitives.FrontendService)
}

func (f rpcFactory) CreateHistoryGRPCConnection(string) *grpc.ClientConn {
	return f.connect(primitives.HistoryService)
}

func (f rpcFactory) CreateMatchingGRPCConnection(string) *grpc.ClientConn {
	return f.connect(primitives.MatchingService)
}

// CreateLocalFrontendHTTPClient returns a client with no address. Only Nexus uses the HTTP API.
func (f rpcFactory) CreateLocalFrontendHTTPClient() (*common.FrontendHTTPClient, error) {
	return &common.FrontendHTTPClient{}, nil
}
