package telemetry

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.temporal.io/sdk/client"
)

const (
	// maxNames bounds how many flows, and how many stages, get series of their own.
	maxNames = 500
	// overflow stands for all further ones. No id can be spelt like this.
	overflow = "(other)"
)

// family is one metric: its labels, and how a value is recorded.
type family struct {
	labels []string
	record func(labels []string, value float64)
}

// metrics holds the families by the names that the engine uses. The SDK's own
// metrics are dropped: they are labelled by activity type, which is a stage's id.
type metrics struct {
	registry *prometheus.Registry
	families map[string]family

	mu            sync.Mutex
	flows, stages map[string]bool
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), families: map[string]family{}, flows: map[string]bool{}, stages: map[string]bool{}}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.counter("sluice_runs", "Runs that ended on this worker.", "flow", "status")
	m.histogram("sluice_run_duration", "Time from a run's first start to its end.", "flow", "status")
	m.counter("sluice_stages", "Attempts of stages, and of their undos, that ended on this worker.", "flow", "stage", "status")
	m.histogram("sluice_stage_duration", "Time that an attempt of a stage, or of its undo, took.", "flow", "stage", "status")
	m.gauge("sluice_queue_depth", "Files and events in the wait and error queues.", "state")
	m.gauge("sluice_queue_oldest_age_seconds", "How long the oldest file or event has been in its queue.", "state")
	m.gauge("sluice_waits", "Waits that runs are in.")
	m.counter("sluice_sweep_repairs", "Repairs that this worker's sweep made.", "rule")
	return m
}

func (m *metrics) counter(name, help string, labels ...string) {
	vector := promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: help}, labels)
	m.families[name] = family{labels, func(labels []string, value float64) { vector.WithLabelValues(labels...).Add(value) }}
}

func (m *metrics) gauge(name, help string, labels ...string) {
	vector := promauto.With(m.registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	m.families[name] = family{labels, func(labels []string, value float64) { vector.WithLabelValues(labels...).Set(value) }}
}

func (m *metrics) histogram(name, help string, labels ...string) {
	buckets := []float64{0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600}
	vector := promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: name + "_seconds", Help: help, Buckets: buckets}, labels)
	m.families[name] = family{labels, func(labels []string, value float64) { vector.WithLabelValues(labels...).Observe(value) }}
}

func (m *metrics) labelValues(labels []string, tags map[string]string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	values := make([]string, len(labels))
	for i, label := range labels {
		values[i] = strings.ToValidUTF8(tags[label], "\uFFFD")
		if label == "flow" && !admit(m.flows, tags["flow"]) || label == "stage" && !admit(m.stages, tags["flow"]+"/"+tags["stage"]) {
			values[i] = overflow
		}
	}
	return values
}

func admit(known map[string]bool, name string) bool {
	if len(known) < maxNames {
		known[name] = true
	}
	return known[name]
}

// handler is a [client.MetricsHandler].
type handler struct {
	metrics *metrics
	tags    map[string]string
}

func (h handler) WithTags(tags map[string]string) client.MetricsHandler {
	merged := make(map[string]string, len(h.tags)+len(tags))
	maps.Copy(merged, h.tags)
	maps.Copy(merged, tags)
	return &handler{metrics: h.metrics, tags: merged}
}

func (h handler) Counter(name string) client.MetricsCounter { return series{h, name} }
func (h handler) Gauge(name string) client.MetricsGauge     { return series{h, name} }
func (h handler) Timer(name string) client.MetricsTimer     { return series{h, name} }

type series struct {
	handler
	name string
}

func (s series) Inc(by int64)              { s.Update(float64(by)) }
func (s series) Record(took time.Duration) { s.Update(took.Seconds()) }

func (s series) Update(value float64) {
	if family, known := s.metrics.families[s.name]; known {
		family.record(s.metrics.labelValues(family.labels, s.tags), value)
	}
}
