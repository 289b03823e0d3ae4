// Temporal-server is the process that package temporalserver starts. It reads the variables of Temporal's
// Docker image, creates its databases and the namespaces that its arguments name, prints "ready",
// and serves until its input ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/rpc"
	"go.temporal.io/server/common/rpc/encryption"
	"go.temporal.io/server/temporal"
	"google.golang.org/protobuf/types/known/durationpb"
)

const startTimeout = 2 * time.Minute

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	if err := start(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("ready")
	select {}
}

func start(namespaces []string) error {
	cfg, err := config.Load(config.WithEmbedded())
	if err != nil {
		return fmt.Errorf("load the configuration: %w", err)
	}
	cfg.Log.Stdout = false
	logger := log.NewZapLogger(log.BuildZapLogger(cfg.Log))
	if err := createDatabases(cfg.Persistence, logger); err != nil {
		return err
	}
	var services []string
	hosts := map[primitives.ServiceName]static.Hosts{}
	for name, service := range cfg.Services {
		services = append(services, name)
		hosts[primitives.ServiceName(name)] = static.SingleLocalHost(fmt.Sprintf("%s:%d", service.RPC.BindOnIP, service.RPC.GRPCPort))
	}
	options := []temporal.ServerOption{temporal.ForServices(services), temporal.WithConfig(cfg), temporal.WithLogger(logger), temporal.WithStaticHosts(hosts)}
	frontend := hosts[primitives.FrontendService].Self
	if key := os.Getenv("API_KEY"); key != "" {
		frontend = hosts[primitives.InternalFrontendService].Self
		options = append(options,
			temporal.WithAuthorizer(authorization.NewDefaultAuthorizer()),
			temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return apiKey{key, namespaces} }))
	}
	server, err := temporal.NewServer(options...)
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return fmt.Errorf("start the services: %w", err)
	}
	return register(cfg, frontend, append([]string{"default"}, namespaces...), logger)
}

// apiKey lets those who have the key write to the namespaces.
type apiKey struct {
	key        string
	namespaces []string
}

func (a apiKey) GetClaims(info *authorization.AuthInfo) (*authorization.Claims, error) {
	claims := &authorization.Claims{Namespaces: map[string]authorization.Role{}}
	if info.AuthToken == "Bearer "+a.key {
		for _, namespace := range a.namespaces {
			claims.Namespaces[namespace] = authorization.RoleWriter
		}
	}
	return claims, nil
}

// register connects as the server's own workers do.
func register(cfg *config.Config, frontend string, namespaces []string, logger log.Logger) error {
	provider, err := encryption.NewTLSConfigProviderFromConfig(cfg.Global.TLS, metrics.NoopMetricsHandler, logger, nil)
	if err != nil {
		return err
	}
	tlsConfig, err := provider.GetInternodeClientConfig()
	if err != nil {
		return err
	}
	connection, err := rpc.Dial(frontend, tlsConfig, logger, metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for _, namespace := range namespaces {
		if err := registerOne(ctx, workflowservice.NewWorkflowServiceClient(connection), namespace); err != nil {
			return fmt.Errorf("register the namespace %s: %w", namespace, err)
		}
	}
	return nil
}

// registerOne returns once the history service answers for the namespace.
func registerOne(ctx context.Context, service workflowservice.WorkflowServiceClient, namespace string) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		_, err := service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace: namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
		})
		if _, exists := errors.AsType[*serviceerror.NamespaceAlreadyExists](err); exists {
			_, err = service.DescribeWorkflowExecution(ctx, &workflowservice.DescribeWorkflowExecutionRequest{
				Namespace: namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: "none"},
			})
		}
		if _, answered := errors.AsType[*serviceerror.NotFound](err); answered {
			return nil
		} else if ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}
