// Package starter is the Go client of Sluice: it starts runs, reads, cancels and
// retries them, sends events, and looks into the queues. It runs no stage, and
// all that only reads works with no worker running.
package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/internal/sdklog"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// DefaultProject is the name of a project that is given none.
const DefaultProject = "default"

// StatusAttribute is the keyword search attribute that holds the status of a run that did not succeed.
const StatusAttribute = names.StatusAttribute

// Config says which project on which Temporal server an [Engine] speaks to.
type Config struct {
	// Project keeps runs and files apart from those of other projects in the namespace. The default is [DefaultProject].
	Project string
	// Temporal says how to connect. With no HostPort, the address, namespace and
	// credentials come from the SDK's envconfig. Leave DataConverter unset; use Codecs.
	Temporal client.Options
	// Codecs transform every payload, for example to encrypt it.
	Codecs []converter.PayloadCodec
	// Store is the workers' file store. Without it, a client cannot say where a file's bytes are, or read logs.
	Store store.Store
	// Kinds are the workers' custom kinds of node. Without them, the status of a live run that uses one needs a worker.
	Kinds map[string]workflows.Kind
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Engine is a client of one project. It is safe for concurrent use.
type Engine struct {
	config  Config
	project names.Project
	client  client.Client
	queues  *queueclient.Client
	flows   atomic.Pointer[knownFlows]
	// indexedFrom is when runs can begin to set the status attribute. It is zero for never.
	indexedFrom func() time.Time
}

type knownFlows struct {
	catalog *flow.Catalog
	common  workflows.Definition
}

// ErrUnknownRun is the error for an id that no run has.
var ErrUnknownRun = errors.New("no such run")

// Dial connects to Temporal.
func Dial(ctx context.Context, config Config) (*Engine, error) {
	config.Project, config.Logger = cmp.Or(config.Project, DefaultProject), cmp.Or(config.Logger, slog.Default())
	if err := flow.CheckID(config.Project); err != nil {
		return nil, fmt.Errorf("name the project: %w", err)
	}
	options, err := config.clientOptions()
	if err != nil {
		return nil, err
	}
	config.Temporal = options
	// The SDK would otherwise hash the whole executable before its first workflow task or replay.
	worker.SetBinaryChecksum("sluice") //nolint:staticcheck // nothing else turns that off
	e := &Engine{config: config, project: names.Project(config.Project)}
	if e.client, err = client.DialContext(ctx, options); err != nil {
		return nil, fmt.Errorf("connect to Temporal at %s: %w", options.HostPort, err)
	}
	e.queues = &queueclient.Client{Temporal: e.client, Project: e.project, Converter: options.DataConverter}
	e.indexedFrom = sync.OnceValue(e.ensureAttribute)
	return e, nil
}

func (c Config) clientOptions() (client.Options, error) {
	options := c.Temporal
	if options.DataConverter != nil {
		return options, errors.New("connect to Temporal: Sluice needs its own data converter; pass payload codecs in Config.Codecs")
	}
	if options.HostPort == "" {
		env, err := envconfig.LoadDefaultClientOptions()
		if err != nil {
			return options, fmt.Errorf("read Temporal's settings: %w", err)
		}
		options.HostPort, options.Namespace = cmp.Or(env.HostPort, client.DefaultHostPort), cmp.Or(options.Namespace, env.Namespace)
		options.Credentials, options.HeadersProvider = env.Credentials, env.HeadersProvider
		options.ConnectionOptions.TLS, options.ConnectionOptions.TLSDisabled = env.ConnectionOptions.TLS, env.ConnectionOptions.TLSDisabled
	}
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	options.DataConverter = codec.Converter(c.Codecs...)
	options.FailureConverter = codec.FailureConverter(options.DataConverter)
	if options.Logger == nil {
		options.Logger = sdklog.New(c.Logger)
	}
	// They go first, since an interceptor of the embedded server's ends the chain.
	options.ConnectionOptions.DialOptions = slices.Concat([]grpc.DialOption{grpc.WithChainUnaryInterceptor(escapeResourceID, awaitListingTurn)}, options.ConnectionOptions.DialOptions)
	return options, nil
}

// ensureAttribute adds the status attribute to the namespace if it lacks it and that is allowed.
func (e *Engine) ensureAttribute() (usableFrom time.Time) {
	ctx, cancel := context.WithTimeout(context.Background(), attributeTimeout)
	defer cancel()
	operator, namespace := e.client.OperatorService(), e.config.Temporal.Namespace
	listed, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	if err == nil && listed.GetCustomAttributes()[StatusAttribute] == enumspb.INDEXED_VALUE_TYPE_KEYWORD {
		return time.Now()
	}
	if err == nil {
		_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
			Namespace: namespace, SearchAttributes: map[string]enumspb.IndexedValueType{StatusAttribute: enumspb.INDEXED_VALUE_TYPE_KEYWORD},
		})
	}
	if err != nil {
		e.config.Logger.Debug("runs will not set the search attribute "+StatusAttribute, "cause", err)
		return time.Time{}
	}
	return time.Now().Add(attributeDelay)
}

const (
	attributeTimeout = 3 * time.Second
	// attributeDelay lets all of the server learn of a new attribute. Until then, a run that set it could not end.
	attributeDelay = 5 * time.Second
)

// UseFlows tells the engine the flows, so that it checks a run's name and
// parameters before it starts. Without them, the worker does so when the run begins.
// Common holds what each run records besides its shape, and can be left empty.
func (e *Engine) UseFlows(catalog *flow.Catalog, common workflows.Definition) {
	e.flows.Store(&knownFlows{catalog, common})
}

// Definition returns what a run of the named flow would record now.
func (e *Engine) Definition(_ context.Context, name string) (_ workflows.Definition, err error) {
	known := e.flows.Load()
	if known == nil {
		return workflows.Definition{}, flow.CheckID(name)
	}
	definition, from := known.common, e.indexedFrom()
	definition.Indexed = !from.IsZero() && !time.Now().Before(from)
	definition.Shape, err = known.catalog.Shape(name)
	return definition, err
}

// Config returns the engine's settings, with the defaults filled in.
func (e *Engine) Config() Config { return e.config }

// Client returns the Temporal client, which the engine owns.
func (e *Engine) Client() client.Client { return e.client }

// WorkflowID returns the id under which Temporal and its Web UI know a run.
func (e *Engine) WorkflowID(run string) string { return e.project.WorkflowID(run) }

// Close ends the connection. Runs go on.
func (e *Engine) Close() { e.client.Close() }
