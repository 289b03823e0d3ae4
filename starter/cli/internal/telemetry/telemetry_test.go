package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
)

func TestAllIsOffUnlessAskedFor(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	monitor, err := Open(t.Context(), Config{})
	require.NoError(t, err)
	var options client.Options
	monitor.Instrument(&options)
	assert.Zero(t, options)
	assert.Empty(t, monitor.MetricsURL())
	assert.NoError(t, monitor.Close())
}

func TestStagesPastTheLimitShareOneSeries(t *testing.T) {
	m := newMetrics()
	for i := range 10_000 {
		tags := map[string]string{"flow": "f", "stage": fmt.Sprint(i), "status": "SUCCESS", "workflow_type": fmt.Sprint(i)}
		handler{metrics: m}.WithTags(tags).Counter("sluice_stages").Inc(1)
	}
	families, err := m.registry.Gather()
	require.NoError(t, err)
	counts := map[string]float64{}
	for _, family := range families {
		if family.GetName() == "sluice_stages_total" {
			for _, series := range family.GetMetric() {
				counts[series.GetLabel()[1].GetValue()] = series.GetCounter().GetValue()
			}
		}
	}
	assert.Len(t, counts, maxNames+1)
	assert.Equal(t, float64(10_000-maxNames), counts[overflow])
}

type grpcCollector struct {
	collector.UnimplementedTraceServiceServer
	exports atomic.Int32
}

func (c *grpcCollector) Export(context.Context, *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.exports.Add(1)
	return &collector.ExportTraceServiceResponse{}, nil
}

func TestTracesOverGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, received := grpc.NewServer(), &grpcCollector{}
	collector.RegisterTraceServiceServer(server, received)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	monitor, err := Open(t.Context(), Config{Traces: "http://" + listener.Addr().String(), Logger: slog.Default()})
	require.NoError(t, err)
	tracer := monitor.traces.Tracer("test")
	ctx, queues := tracer.Start(t.Context(), "RunActivity:start")
	run := startSpan(ctx, tracer, "StartWorkflow:orders")
	assert.NotEqual(t, queues.SpanContext().TraceID(), run.SpanContext().TraceID(), "a run has its own trace")
	run.End()
	require.NoError(t, monitor.Close())
	assert.EqualValues(t, 1, received.exports.Load())
}
