// Package services runs Temporal's frontend, history, matching and worker services in this
// process. They reach each other through memory, and none of them opens a port.
package services

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/resource"
	"go.temporal.io/server/common/sdk"
	"go.temporal.io/server/service/frontend"
	"go.temporal.io/server/service/history"
	"go.temporal.io/server/service/history/replication"
	"go.temporal.io/server/service/matching"
	"go.temporal.io/server/temporal"
	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/sluiceflow/sluice/embedded/internal/link"
	"github.com/sluiceflow/sluice/embedded/internal/store"
)

const (
	// Namespace is the namespace that Start provides.
	Namespace   = "default"
	clusterName = "active"

	// listTimeout bounds the part of a start that is spent on the list of runs.
	listTimeout = 5 * time.Second
)

// Config describes the services. All fields are required, except SearchAttributes.
type Config struct {
	Store            *store.Store
	Retention        time.Duration
	SearchAttributes []string
	// Address and TLS lead to the frontend from outside, which is how the worker service calls it.
	Address string
	TLS     *tls.Config
	Logger  *slog.Logger
}

// Services is a running Temporal server.
type Services struct {
	cfg     Config
	logger  log.Logger
	params  temporal.ServiceProviderParamsCommon
	network *network
	clients *sdkClients

	started    []*fx.App
	stopWorker func() error
}

// Start starts the services and returns once they take requests.
func Start(ctx context.Context, cfg Config) (*Services, error) {
	logger := quietLogger{cfg.Logger}
	s := &Services{
		cfg:        cfg,
		logger:     logger,
		network:    newNetwork(logger),
		clients:    &sdkClients{ClientFactory: sdk.NewClientFactory(cfg.Address, cfg.TLS, metrics.NoopMetricsHandler, logger, dynamicconfig.GetIntPropertyFn(0))},
		stopWorker: func() error { return nil },
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Frontend is where clients connect.
func (s *Services) Frontend() *link.Endpoint { return s.network.endpoints[primitives.FrontendService] }

// Stopping reports whether calls are being turned away with ErrStopping.
func (s *Services) Stopping() bool { return s.network.gate.closing.Err() != nil }

// Stop lets the calls in progress finish, and stops the services.
func (s *Services) Stop() error {
	errs := []error{s.stopWorker()}
	s.network.gate.close()
	for _, app := range slices.Backward(s.started) {
		errs = append(errs, app.Stop(context.Background()))
	}
	s.network.close()
	return errors.Join(errs...)
}

func (s *Services) start(ctx context.Context) error {
	if err := s.configure(); err != nil {
		return fmt.Errorf("configure Temporal: %w", err)
	}
	if err := provideNamespaces(ctx, s.cfg, s.logger); err != nil {
		return fmt.Errorf("set up namespace: %w", err)
	}

	core := []struct {
		name   primitives.ServiceName
		module fx.Option
		app    *fx.App
	}{
		{name: primitives.MatchingService, module: matching.Module},
		{name: primitives.HistoryService, module: fx.Options(
			history.QueueModule, history.Module, replication.Module,
			fx.Decorate(s.cfg.Store.JoinWrites, newNotifier, noReplicationCache),
		)},
		{name: primitives.FrontendService, module: fx.Options(frontend.Module, fx.Supply([]grpc.UnaryServerInterceptor(nil)))},
	}
	var building errgroup.Group
	for i := range core {
		building.Go(func() error {
			core[i].app = s.build(core[i].name, core[i].module)
			return core[i].app.Err()
		})
	}
	if err := building.Wait(); err != nil {
		return fmt.Errorf("build Temporal: %w", err)
	}
	for _, service := range core {
		if err := s.run(service.name, service.app); err != nil {
			return err
		}
		s.started = append(s.started, service.app)
	}
	if err := s.awaitFrontend(ctx); err != nil {
		return err
	}
	if err := s.awaitList(ctx); err != nil {
		return err
	}
	s.stopWorker = s.startWorkerLater()
	return nil
}

// noReplicationCache keeps recent events from being held in memory for other clusters.
func noReplicationCache() persistence.XDCCache { return nil }

// configure does the part of temporal.NewServer that comes before the services. It leaves out the
// profiler's port and the export of traces.
func (s *Services) configure() error {
	hosts := map[primitives.ServiceName]static.Hosts{}
	services := map[string]config.Service{}
	for name := range s.network.endpoints {
		hosts[name] = static.SingleLocalHost(string(name) + ":0")
		services[string(name)] = config.Service{}
	}
	return fx.New(
		fx.NopLogger,
		fx.Supply([]sdktrace.SpanExporter(nil), []temporal.ServerOption{
			temporal.WithConfig(&config.Config{
				Persistence: s.cfg.Store.Config(),
				Services:    services,
				ClusterMetadata: &cluster.Config{
					FailoverVersionIncrement: 10,
					MasterClusterName:        clusterName,
					CurrentClusterName:       clusterName,
					ClusterInformation: map[string]cluster.ClusterInformation{
						clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: hosts[primitives.FrontendService].Self},
					},
				},
			}),
			temporal.WithStaticHosts(hosts),
			temporal.WithLogger(s.logger),
			temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
			temporal.WithDynamicConfigClient(newSettings()),
		}),
		fx.Provide(
			temporal.ServerOptionsProvider,
			temporal.ApplyClusterMetadataConfigProvider,
			temporal.TaskCategoryRegistryProvider,
			resource.ArchivalMetadataProvider,
		),
		dynamicconfig.Module,
		serialization.Module,
		fx.Invoke(func(params temporal.ServiceProviderParamsCommon) { s.params = params }),
	).Err()
}

func (s *Services) build(name primitives.ServiceName, module fx.Option) *fx.App {
	return fx.New(
		s.params.GetCommonServiceOptions(name),
		module,
		fx.NopLogger,
		fx.Decorate(
			func() common.RPCFactory { return rpcFactory{s.network, name} },
			func() sdk.ClientFactory { return s.clients },
		),
	)
}

// run starts a service and waits until it accepts connections: stopping it earlier is fatal.
func (s *Services) run(name primitives.ServiceName, app *fx.App) error {
	ctx := context.Background()
	if err := app.Start(ctx); err != nil {
		return fmt.Errorf("start Temporal's %s service: %w", name, err)
	}
	conn, err := s.network.endpoints[name].Dial(ctx, "")
	if err != nil {
		return err
	}
	return conn.Close()
}

// awaitFrontend waits out the moment in which a frontend that has started still refuses calls.
func (s *Services) awaitFrontend(ctx context.Context) error {
	client := workflowservice.NewWorkflowServiceClient(s.network.connect(primitives.FrontendService))
	for {
		_, err := client.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: Namespace})
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("wait for Temporal's frontend: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
}

// awaitList lets the list of runs catch up with what the last host left, so that the first
// caller does not see a closed run as running.
func (s *Services) awaitList(ctx context.Context) error {
	for end := time.Now().Add(listTimeout); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		if backlog, err := s.cfg.Store.ListBacklog(ctx); backlog == 0 {
			return err
		}
	}
	return nil
}
