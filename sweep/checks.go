package sweep

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/workflows"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const (
	checkTimeout = time.Minute
	checkWidth   = 4
)

// runChecks asks the source of truth about each quiet wait that has a check.
// The checks run here, not in their runs, so that a no adds nothing to any history.
func (p *pass) runChecks() error {
	var quiet []*queue.Armed
	for _, armed := range p.view.Triggers() {
		if armed.Check != nil && !armed.Fired() && time.Since(armed.Quiet) >= armed.StuckAfter {
			quiet = append(quiet, armed)
		}
	}
	fired, failures := make([]bool, len(quiet)), make([]error, len(quiet))
	var group errgroup.Group
	group.SetLimit(checkWidth)
	for i, armed := range quiet {
		group.Go(func() error {
			if fired[i], failures[i] = p.check(armed); failures[i] != nil {
				failures[i] = fmt.Errorf("check %s of run %s: %w", armed.Stage, armed.Run, failures[i])
			}
			return nil
		})
	}
	err := group.Wait()
	for i, armed := range quiet {
		if fired[i] {
			p.did(Repair{Rule: Stuck, Run: armed.Run, Stage: armed.Stage, Action: "its check said yes, so the wait was fired"})
		}
	}
	return errors.Join(append(failures, err)...)
}

func (p *pass) check(armed *queue.Armed) (fired bool, err error) {
	var call workflows.Call
	if err := json.Unmarshal(armed.Check, &call); err != nil {
		return false, err
	}
	call.Method, call.Timeout = flow.FuncCheck, checkTimeout
	holds, err := p.Check(p.ctx, call)
	if err != nil || !holds {
		return false, err
	}
	if err = p.Queues.Offer(p.ctx, queue.Offer{Wait: armed.Wait, Checked: true}); history.IsGone(err) {
		return false, nil
	}
	return err == nil, err
}
