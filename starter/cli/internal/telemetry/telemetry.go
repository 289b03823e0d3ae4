// Package telemetry serves a worker's metrics and health, and exports its traces. Each is off unless asked for.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
)

const timeout = 3 * time.Second

// ErrBadSetting is the error for an address or a protocol that cannot be right.
var ErrBadSetting = errors.New("bad telemetry setting")

// Config says what is asked for.
type Config struct {
	// Metrics is the [HOST:]PORT to listen at, or empty.
	Metrics string
	// Traces is the URL of an OTLP collector. If it is empty, OpenTelemetry's variables decide.
	Traces string
	// Service and Version name the program in traces.
	Service, Version string
	Logger           *slog.Logger
}

// Monitor is the telemetry of one worker.
type Monitor struct {
	metrics *metrics
	server  *http.Server
	health  atomic.Pointer[func(context.Context) error]

	traces  *sdktrace.TracerProvider
	tracing interceptor.Interceptor
}

// Open starts what config asks for. The worker is unhealthy until [Monitor.SetHealth].
func Open(ctx context.Context, config Config) (*Monitor, error) {
	m := &Monitor{}
	m.SetHealth(func(context.Context) error { return errors.New("starting") })
	err := m.openTraces(ctx, config)
	if err == nil && config.Metrics != "" {
		err = m.serve(config.Metrics, config.Logger)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Monitor) serve(address string, logger *slog.Logger) error {
	host, port, err := net.SplitHostPort(address)
	if !strings.Contains(address, ":") {
		port, err = address, nil
	}
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%w: the metrics address %q is not PORT or HOST:PORT", ErrBadSetting, address)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return fmt.Errorf("serve metrics: %w", err)
	}
	m.metrics = newMetrics()
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.metrics.registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", m.answerHealth)
	m.server = &http.Server{Addr: listener.Addr().String(), Handler: routes, ReadHeaderTimeout: timeout}
	go func() {
		if err := m.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("stopped serving metrics", "cause", err)
		}
	}()
	return nil
}

func (m *Monitor) answerHealth(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	if err := (*m.health.Load())(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// SetHealth sets the check that /healthz makes. Its error is shown to whoever asks.
func (m *Monitor) SetHealth(check func(context.Context) error) { m.health.Store(&check) }

// MetricsURL is empty if metrics are off.
func (m *Monitor) MetricsURL() string {
	if m.server == nil {
		return ""
	}
	return "http://" + m.server.Addr + "/metrics"
}

// Instrument makes a Temporal client, and the workers on it, report to the monitor.
func (m *Monitor) Instrument(options *client.Options) {
	if m.metrics != nil {
		options.MetricsHandler = &handler{metrics: m.metrics}
	}
	if m.tracing != nil {
		options.Interceptors = append(options.Interceptors, m.tracing)
	}
}

// Close sends the last traces and stops serving.
func (m *Monitor) Close() (err error) {
	if m.server != nil {
		err = m.server.Close()
	}
	if m.traces != nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		if lost := m.traces.Shutdown(ctx); lost != nil {
			err = errors.Join(err, fmt.Errorf("send the last traces: %w", lost))
		}
	}
	return err
}
