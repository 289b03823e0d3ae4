// Package embedded runs a Temporal server and its Web UI inside the program, on SQLite.
//
// All processes that open one data folder share one server. The first hosts it and the others
// join; when the host ends, one of them takes over. Only the folder's owner gets in.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluiceflow/sluice/embedded/internal/services"
	"github.com/sluiceflow/sluice/embedded/internal/webui"
)

const (
	// DefaultRetention is how long a closed run is kept unless Config says otherwise.
	DefaultRetention = 30 * 24 * time.Hour
	minRetention     = time.Hour // Temporal's own minimum

	uiPort = 8233

	openTimeout   = time.Minute
	retryInterval = 10 * time.Millisecond
	lockInterval  = 50 * time.Millisecond
)

// Config describes a server. Only Dir is required.
type Config struct {
	// Dir is the data folder, such as ".sluice". Open creates it and closes it to other users.
	Dir string
	// Retention is how long closed runs are kept, at least an hour. The host's value holds.
	// The default is DefaultRetention.
	Retention time.Duration
	// UI serves the Web UI from this process, whether it hosts or joins.
	UI bool
	// SearchAttributes names keyword attributes that the host adds to the namespace, up to ten.
	// Searches by the first three use an index.
	SearchAttributes []string
	// Logger gets what the user must know, such as a full disk, and Temporal's own complaints at
	// the debug level. The default is slog.Default().
	Logger *slog.Logger
}

// Server is this process's share in the server of a data folder. It is safe for concurrent use.
type Server struct {
	cfg    Config
	folder folder
	lock   *flock.Flock
	host   atomic.Pointer[host] // nil while another process hosts

	ui     *webui.Server
	uiConn *grpc.ClientConn

	open     context.Context // ends with Close
	end      context.CancelFunc
	standby  sync.WaitGroup
	shutDown func() error
}

// Open joins the server of cfg.Dir if one is up, and hosts it otherwise. It returns once the
// server takes requests. ctx covers only that wait.
func Open(ctx context.Context, cfg Config) (*Server, error) {
	cfg.Retention = cmp.Or(cfg.Retention, DefaultRetention)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.Dir == "" {
		return nil, errors.New("open data folder: Config.Dir is empty")
	}
	if cfg.Retention < minRetention {
		return nil, fmt.Errorf("open data folder %s: the retention of %s is less than an hour", cfg.Dir, cfg.Retention)
	}
	f, err := openFolder(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("open data folder %s: %w", cfg.Dir, withAdvice(err))
	}

	s := &Server{cfg: cfg, folder: f, lock: flock.New(f.lockFile(), flock.SetFlag(os.O_CREATE|os.O_RDWR))}
	s.open, s.end = context.WithCancel(context.Background())
	s.shutDown = sync.OnceValue(s.close)
	if err := s.hostOrJoin(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open data folder %s: %w", cfg.Dir, err), s.Close())
	}
	if cfg.UI {
		if err := s.serveUI(); err != nil {
			return nil, errors.Join(fmt.Errorf("serve Web UI: %w", err), s.Close())
		}
	}
	return s, nil
}

func (s *Server) hostOrJoin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	for {
		if err := s.tryToHost(ctx); err != nil || s.Hosting() {
			return err
		}
		conn, err := s.folder.dialHost(ctx)
		if err == nil {
			_ = conn.Close() // it only had to show that the host is up
			s.standby.Go(s.waitToHost)
			return nil
		}
		if !sleep(ctx, retryInterval) {
			return fmt.Errorf("the process that holds %s does not answer (%v); resume or end it: %w", s.folder.lockFile(), err, ctx.Err())
		}
	}
}

// tryToHost starts the server if no other process holds the lock.
func (s *Server) tryToHost(ctx context.Context) error {
	if locked, err := s.lock.TryLock(); !locked {
		return withAdvice(err)
	}
	h, err := startHost(ctx, s.folder, s.cfg)
	if err != nil {
		return errors.Join(withAdvice(err), s.lock.Unlock())
	}
	s.host.Store(h)
	return nil
}

// waitToHost polls for the lock, because a blocking wait for it could not be called off.
func (s *Server) waitToHost() {
	for pause := lockInterval; !s.Hosting() && sleep(s.open, pause); {
		if err := s.tryToHost(s.open); err != nil && s.open.Err() == nil && pause == lockInterval {
			s.cfg.Logger.Error("cannot take over the embedded server; trying again every second", "error", err)
			pause = time.Second
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *Server) serveUI() (err error) {
	s.uiConn, err = grpc.NewClient(s.hostPort(), append(s.dialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))...)
	if err != nil {
		return err
	}
	listener, err := listen(uiPort)
	if err != nil {
		return err
	}
	if s.ui, err = webui.Serve(listener, s.uiConn, services.Namespace); err != nil {
		return errors.Join(err, listener.Close())
	}
	return nil
}

// ClientOptions returns the options for a Temporal client that follows the server from host to
// host. Add a data converter, a logger and interceptors as needed, and leave TLS unset: the dial
// options see to it. Further gRPC interceptors must go before the dial options given here.
func (s *Server) ClientOptions() client.Options {
	return client.Options{
		HostPort:  s.hostPort(),
		Namespace: services.Namespace,
		ConnectionOptions: client.ConnectionOptions{
			DialOptions:     s.dialOptions(),
			GrpcCompression: &client.GrpcCompressionNone{},
		},
	}
}

func (s *Server) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithContextDialer(s.dial), grpc.WithChainUnaryInterceptor(s.call)}
}

// dial waits for a host, so that gRPC holds calls back during a hand-over and does not back off.
func (s *Server) dial(ctx context.Context, _ string) (net.Conn, error) {
	for s.open.Err() == nil {
		if h := s.host.Load(); h != nil {
			return h.services.Frontend().Dial(ctx, "")
		}
		conn, err := s.folder.dialHost(ctx)
		if err == nil || !sleep(ctx, retryInterval) {
			return conn, err
		}
	}
	return nil, errors.New("the embedded server is closed")
}

// call skips the connection while this process hosts. It repeats a call that a stopping host
// turned away, sooner than the SDK's back-off would.
func (s *Server) call(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, options ...grpc.CallOption,
) (err error) {
	for {
		if h := s.host.Load(); h != nil {
			err = h.services.Frontend().Call(ctx, method, request, reply, conn, invoker, options...)
		} else {
			err = invoker(ctx, method, request, reply, conn, options...)
		}
		if !errors.Is(err, services.ErrStopping) || !sleep(ctx, retryInterval) {
			return err
		}
	}
}

// hostPort is the address of the latest host.
func (s *Server) hostPort() string {
	a, _ := s.folder.readAddress() // it was there when Open returned, and no host removes it
	return a.HostPort
}

// Hosting reports whether this process runs the server now.
func (s *Server) Hosting() bool { return s.host.Load() != nil }

// UIURL returns the link that opens the Web UI, or "" without Config.UI. It holds a secret.
func (s *Server) UIURL() string {
	if s.ui == nil {
		return ""
	}
	return s.ui.URL()
}

// Env returns the KEY=VALUE pairs that connect the temporal CLI, or the SDK's envconfig, to the
// present host. They name the key file and hold no secret.
func (s *Server) Env() []string {
	return []string{
		"TEMPORAL_ADDRESS=" + s.hostPort(),
		"TEMPORAL_NAMESPACE=" + services.Namespace,
		"TEMPORAL_TLS_CLIENT_CERT_PATH=" + s.folder.keyFile(),
		"TEMPORAL_TLS_CLIENT_KEY_PATH=" + s.folder.keyFile(),
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + s.folder.keyFile(),
	}
}

// Close stops the Web UI and, if this process hosts, leaves the server to the next one.
// Stop workers and close clients first.
func (s *Server) Close() error { return s.shutDown() }

func (s *Server) close() error {
	s.end()
	s.standby.Wait()
	var errs []error
	if s.ui != nil {
		errs = append(errs, s.ui.Close())
	}
	if s.uiConn != nil {
		errs = append(errs, s.uiConn.Close())
	}
	if h := s.host.Swap(nil); h != nil {
		errs = append(errs, h.stop())
	}
	return errors.Join(append(errs, s.lock.Close())...)
}
