package sweep

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows/queue"
)

const (
	auditEvery = time.Hour
	// intakeTime is longer than any file takes from the store to the queues while they can be reached.
	intakeTime = time.Hour
	// A writer that goes on after its file was taken is looked for among this many files of the last hour.
	recentFiles = 1_000
)

func (p *pass) sweepFiles() error {
	files := p.Engine.Config().Store
	if files == nil {
		return nil
	}
	err := p.deliverUnconfirmed(files)
	if err == nil && (time.Since(p.audited) > auditEvery || p.view.Born.After(p.audited)) {
		err = p.audit(files)
	}
	return errors.Join(err, p.findChanged(files), p.scanInboxes())
}

func (p *pass) delivered(file flow.Arrival, action string) {
	p.did(Repair{Rule: FileWithoutRecord, File: file.ID, Action: action + " " + file.Name})
}

func (p *pass) scanInboxes() (all error) {
	for _, intake := range p.Intakes() {
		taken, err := intake.Inbox.Source.Scan(p.ctx, intake)
		for _, file := range taken {
			p.delivered(file, "took from the inbox "+intake.Inbox.Name+":")
		}
		all = errors.Join(all, err)
	}
	return all
}

// deliverUnconfirmed finishes for a process that died between moving files and signalling them.
func (p *pass) deliverUnconfirmed(files store.Store) error {
	unconfirmed, trouble := queueadapter.Unconfirmed(p.ctx, files)
	if len(unconfirmed) == 0 {
		return trouble
	}
	// It may have died after the signal, and the record may have been archived since.
	if err := p.refresh(); err != nil {
		return err
	}
	archived, err := p.Queues.Archived(p.ctx, p.view)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, entry := range archived {
		known[entry.ID] = true
	}
	unknown := slices.DeleteFunc(slices.Clone(unconfirmed), func(file flow.Delivery) bool { return known[file.ID] || p.view.Entry(file.ID) != nil })
	if err := p.deliver(unknown, "delivered from the store:"); err != nil {
		return err
	}
	return errors.Join(trouble, queueadapter.Confirm(p.ctx, files, queueadapter.IDs(unconfirmed)))
}

func (p *pass) deliver(files []flow.Delivery, action string) error {
	if len(files) == 0 {
		return nil
	}
	if err := p.Queues.Deliver(p.ctx, files); err != nil {
		return err
	}
	for _, file := range files {
		p.delivered(file.Arrival, action)
	}
	return p.refresh()
}

// audit finds the files whose records were lost, with a deleted history, say.
// Nobody can tell whether those were consumed, so they go to the error queue and no run starts.
func (p *pass) audit(files store.Store) error {
	if !p.view.Exists {
		return nil
	}
	began := time.Now()
	onTheirWay, err := queueadapter.OnTheirWay(files)
	if err == nil {
		err = p.refresh()
	}
	if err != nil {
		return err
	}
	var orphans []flow.Delivery
	for file, err := range files.Files(p.ctx) {
		if err != nil {
			return err
		}
		arrived := file.Added.Before(p.view.Born.Add(-time.Second)) || time.Since(file.Added) > intakeTime
		if arrived && !onTheirWay[file.ID] && p.view.Entry(file.ID) == nil && !p.view.HasDropped(file) {
			orphans = append(orphans, flow.Delivery{Arrival: file, Reason: flow.ReasonOrphaned, Detail: "its record was lost; requeue it if no run has processed it"})
		}
	}
	if err := p.deliver(orphans, "put in the error queue, since its record was lost:"); err != nil {
		return err
	}
	p.audited = began
	return nil
}

func (p *pass) findChanged(files store.Store) error {
	entries := p.view.Entries()
	for _, entry := range entries[max(0, len(entries)-recentFiles):] {
		inRun := entry.State == flow.StateConsumed && !entry.Final
		if entry.Kind != flow.FileArrival || entry.Digest == "" || inRun || entry.Reason == flow.ReasonChanged || time.Since(entry.Added) > time.Hour {
			continue
		}
		changed, err := files.Changed(p.ctx, entry.Arrival)
		if changed {
			if err = p.Queues.Post(p.ctx, queue.Message{Changed: entry.ID}); err == nil {
				p.delivered(entry.Arrival, "put in the error queue, since more was written after it was taken:")
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
