// Package link connects gRPC clients and servers inside one process, without a port.
package link

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxDirectBytes is gRPC's default limit on a request. Larger ones take the connection, so that
// the server applies its own limit to them.
const maxDirectBytes = 4 << 20

// Endpoint is the listener of one gRPC server. The first call of each method travels over an
// in-memory connection and shows the endpoint the server's handler, interceptors included.
// Later calls run that handler on the caller's goroutine.
type Endpoint struct {
	conns   chan net.Conn
	closed  chan struct{}
	close   func()
	methods sync.Map // full method name -> method
}

type method struct {
	request protoreflect.MessageType
	handle  grpc.UnaryHandler
}

// NewEndpoint returns an endpoint that is ready to be served.
func NewEndpoint() *Endpoint {
	closed := make(chan struct{})
	return &Endpoint{conns: make(chan net.Conn), closed: closed, close: sync.OnceFunc(func() { close(closed) })}
}

// Accept implements net.Listener.
func (e *Endpoint) Accept() (net.Conn, error) {
	select {
	case conn := <-e.conns:
		return conn, nil
	case <-e.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (e *Endpoint) Close() error {
	e.close()
	return nil
}

// Addr implements net.Listener.
func (e *Endpoint) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// Add hands conn to the server, and waits until the server accepts it.
func (e *Endpoint) Add(ctx context.Context, conn net.Conn) error {
	select {
	case e.conns <- conn:
		return nil
	case <-e.closed:
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Dial returns an in-memory connection to the server.
func (e *Endpoint) Dial(ctx context.Context, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	if err := e.Add(ctx, server); err != nil {
		return nil, err
	}
	return client, nil
}

// Learn must be the server's first interceptor.
func (e *Endpoint) Learn(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if _, known := e.methods.Load(info.FullMethod); !known {
		e.methods.Store(info.FullMethod, method{request.(proto.Message).ProtoReflect().Type(), handler})
	}
	return handler(ctx, request)
}

// Call must be a client's last interceptor. Messages are copied through their wire form: both
// sides change them freely, and the two need not use the same type.
func (e *Endpoint) Call(
	ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	known, ok := e.methods.Load(name)
	if !ok || e.isClosed() {
		return invoker(ctx, name, request, reply, conn, options...)
	}
	wire, err := proto.Marshal(request.(proto.Message))
	if err != nil || len(wire) > maxDirectBytes || ctx.Err() != nil {
		return invoker(ctx, name, request, reply, conn, options...) // for gRPC's own verdict
	}
	target := known.(method)
	received := target.request.New().Interface()
	if err := proto.Unmarshal(wire, received); err != nil {
		return err
	}

	stream := &stream{method: name}
	headers, _ := metadata.FromOutgoingContext(ctx)
	serverCtx := grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(withoutValues{ctx}, headers), stream)
	response, err := target.handle(serverCtx, received)
	stream.deliver(options)
	if err != nil {
		if _, ok := status.FromError(err); !ok {
			return status.FromContextError(err).Err()
		}
		return err
	}
	if wire, err = (proto.MarshalOptions{}).MarshalAppend(wire[:0], response.(proto.Message)); err != nil {
		return err
	}
	return proto.Unmarshal(wire, reply.(proto.Message))
}

func (e *Endpoint) isClosed() bool {
	select {
	case <-e.closed:
		return true
	default:
		return false
	}
}

// withoutValues passes on a caller's deadline and cancellation and, like a network, nothing else.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// AfterFunc spares the context package a goroutine for each derived context.
func (c withoutValues) AfterFunc(f func()) func() bool { return context.AfterFunc(c.Context, f) }

// stream collects the metadata that a handler sends back.
type stream struct {
	method          string
	mu              sync.Mutex
	header, trailer metadata.MD
}

func (s *stream) Method() string                  { return s.method }
func (s *stream) SendHeader(md metadata.MD) error { return s.SetHeader(md) }
func (s *stream) SetHeader(md metadata.MD) error  { return s.add(&s.header, md) }
func (s *stream) SetTrailer(md metadata.MD) error { return s.add(&s.trailer, md) }

func (s *stream) add(to *metadata.MD, md metadata.MD) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*to = metadata.Join(*to, md)
	return nil
}

func (s *stream) deliver(options []grpc.CallOption) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, option := range options {
		switch option := option.(type) {
		case grpc.HeaderCallOption:
			*option.HeaderAddr = s.header
		case grpc.TrailerCallOption:
			*option.TrailerAddr = s.trailer
		}
	}
}
