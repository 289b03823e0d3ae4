package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/contrib/opentelemetry"
)

func (m *Monitor) openTraces(ctx context.Context, config Config) error {
	if config.Traces == "" && !askedByEnvironment() {
		return nil
	}
	exporter, err := newExporter(ctx, config.Traces)
	if err != nil {
		return err
	}
	// A later source wins, so OTEL_SERVICE_NAME holds.
	about, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", config.Service), attribute.String("service.version", config.Version)),
		resource.WithFromEnv())
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadSetting, err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { config.Logger.Warn("traces could not be sent", "cause", err) }))
	m.traces = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	m.tracing, err = opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{
		Tracer: m.traces.Tracer("sluice"), SpanStarter: startSpan, AllowInvalidParentSpans: true,
		// These are Sluice's own traffic between runs and the queues.
		DisableSignalTracing: true, DisableQueryTracing: true,
	})
	return err
}

func askedByEnvironment() bool {
	return otlpSetting("ENDPOINT") != "" && os.Getenv("OTEL_TRACES_EXPORTER") != "none" && !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// startSpan gives each run its own trace. Those that files and events start would else all be in that of the queues.
func startSpan(ctx context.Context, tracer trace.Tracer, name string, options ...trace.SpanStartOption) trace.Span {
	if strings.HasPrefix(name, "StartWorkflow:") {
		options = append(options, trace.WithNewRoot())
	}
	_, span := tracer.Start(ctx, name, options...)
	return span
}

// newExporter leaves the address to OpenTelemetry's variables if collector is empty.
func newExporter(ctx context.Context, collector string) (sdktrace.SpanExporter, error) {
	// With an address that they cannot read, the exporters would send to their default one.
	given := cmp.Or(collector, otlpSetting("ENDPOINT"))
	address, err := url.Parse(strings.TrimSpace(given))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("%w: the collector %q is not a URL such as http://localhost:4318", ErrBadSetting, given)
	}
	switch protocol := otlpSetting("PROTOCOL"); {
	case protocol == "grpc" && collector == "":
		return otlptracegrpc.New(ctx)
	case protocol == "grpc":
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(address.String()))
	case protocol != "" && protocol != "http/protobuf":
		return nil, fmt.Errorf("%w: the OTLP protocol is grpc or http/protobuf, not %q", ErrBadSetting, protocol)
	case collector == "":
		return otlptracehttp.New(ctx)
	case !strings.HasSuffix(address.Path, "/v1/traces"):
		address = address.JoinPath("v1", "traces")
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address.String()))
}
