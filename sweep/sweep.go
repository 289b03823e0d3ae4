// Package sweep compares the queues with the real state of runs, inboxes and
// the store, and repairs what a lost signal has left stuck.
//
// It acts only on the server's own answer about a workflow, and only on what it
// finds twice. So it changes nothing on a healthy system or while the server is
// away, and any number of sweeps can run at once.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/queueclient"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

// Rule names a kind of fault.
type Rule string

// The rules of the sweep.
const (
	// OwnerGone: a trigger's or a file's run is closed or missing.
	OwnerGone Rule = "owner_gone"
	// RootGone: the queues' workflow is gone, or a trigger has outlived the wait that it was part of.
	RootGone Rule = "root_gone"
	// NoAcknowledgement: an offer to a run has gone unconfirmed.
	NoAcknowledgement Rule = "no_acknowledgement"
	// WaitNotRecorded: a run waits, and the queues do not know it.
	WaitNotRecorded Rule = "wait_not_recorded"
	// Stuck: a quiet wait's check says that the awaited thing has happened.
	Stuck Rule = "stuck"
	// FileWithoutRecord: an inbox or the store has bytes that no queue knows.
	FileWithoutRecord Rule = "file_without_record"
)

// Repair is one thing that a sweep did.
type Repair struct {
	Rule  Rule   `json:"rule"`
	Run   string `json:"run,omitempty"`
	Stage string `json:"stage,omitempty"`
	// File is a correlation id.
	File   string `json:"file,omitempty"`
	Action string `json:"action"`
}

// DefaultAckTimeout is how long an offer can go unconfirmed before it is sent again.
const DefaultAckTimeout = 5 * time.Second

// Sweeper sweeps one project. A worker makes one.
type Sweeper struct {
	Engine *starter.Engine
	Queues *queueclient.Client
	// Check runs a wait's check.
	Check func(ctx context.Context, call workflows.Call) (bool, error)
	// Intakes returns the inboxes as they are configured now.
	Intakes func() []queueadapter.Intake
	// Settings returns what the worker last told the queues of the project, or nil.
	Settings   func() *queue.Settings
	AckTimeout time.Duration

	mu   sync.Mutex
	view *queueclient.View
	// audited is when the store was last searched for files without a record.
	audited time.Time
}

// pass is one sweep.
type pass struct {
	*Sweeper
	ctx     context.Context
	repairs []Repair
}

// Sweep makes one pass. It can return both repairs and an error about what it could not look at.
func (s *Sweeper) Sweep(ctx context.Context) ([]Repair, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pass{Sweeper: s, ctx: ctx, repairs: []Repair{}}
	// Settings that were published before the queues are read must be in them.
	settings := s.Settings()
	err := p.reviveQueues()
	if err == nil && settings != nil && p.view.Settings == nil {
		err = p.restoreRoutes(settings)
	}
	if err == nil {
		err = errors.Join(p.sweepRuns(), p.runChecks(), p.sweepFiles())
		p.publish()
	}
	if err != nil {
		err = fmt.Errorf("sweep: %w", err)
	}
	return p.repairs, err
}

func (p *pass) did(repair Repair) { p.repairs = append(p.repairs, repair) }

func (p *pass) refresh() error {
	view, err := p.Queues.Refresh(p.ctx, p.view)
	if err == nil {
		p.view = view
	}
	return err
}

func (p *pass) reviveQueues() error {
	if err := p.refresh(); err != nil || p.view.Running || !p.view.Exists {
		return err
	}
	rebuilt, err := p.Queues.Revive(p.ctx)
	if rebuilt {
		p.did(Repair{Rule: RootGone, Action: fmt.Sprintf("rebuilt the queues from their history, with %d waits", len(p.view.Triggers()))})
	}
	return cmp.Or(err, p.refresh())
}

// restoreRoutes begins the queues afresh after their history was deleted. The other rules then fill them.
func (p *pass) restoreRoutes(settings *queue.Settings) error {
	if err := p.Queues.Post(p.ctx, queue.Message{Settings: settings}); err != nil {
		return err
	}
	p.did(Repair{Rule: RootGone, Action: "gave the project's routes to the queues, whose history was lost"})
	return p.refresh()
}

// publish updates the metrics of the queues, which the sweep has just read anyway.
func (p *pass) publish() {
	metrics := p.Engine.Config().Temporal.MetricsHandler
	if metrics == nil || metrics == client.MetricsNopHandler {
		return
	}
	for _, repair := range p.repairs {
		metrics.WithTags(map[string]string{"rule": string(repair.Rule)}).Counter("sluice_sweep_repairs").Inc(1)
	}
	depth, oldest := map[flow.ArrivalState]float64{}, map[flow.ArrivalState]float64{}
	for _, entry := range p.view.Entries() {
		depth[entry.State]++
		oldest[entry.State] = max(oldest[entry.State], time.Since(entry.Since).Seconds())
	}
	for _, state := range []flow.ArrivalState{flow.StateWaiting, flow.StateError} {
		tagged := metrics.WithTags(map[string]string{"state": string(state)})
		tagged.Gauge("sluice_queue_depth").Update(depth[state])
		tagged.Gauge("sluice_queue_oldest_age_seconds").Update(oldest[state])
	}
	metrics.Gauge("sluice_waits").Update(float64(len(p.view.Triggers())))
}
