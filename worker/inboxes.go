package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
)

// inboxes is the set of inboxes that a worker has open. Only list and await are safe without the worker's lock.
type inboxes struct {
	intakes atomic.Pointer[[]queueadapter.Intake]
	// settings are those of the project file from which intakes were made.
	settings []flowfile.Inbox
	cancel   context.CancelFunc
	watchers sync.WaitGroup
	// caughtUp is when the watchers should have taken what was there at their start.
	caughtUp atomic.Pointer[time.Time]
}

const (
	// firstLook is how long a watcher gets to list an inbox and deliver what is ready.
	firstLook = time.Second
	// maxFirstLook keeps a long settle time from putting off deadlines for as long after each start.
	maxFirstLook = time.Minute
)

func (i *inboxes) await(ctx context.Context) error {
	if moment := i.caughtUp.Load(); moment != nil {
		queueadapter.Sleep(ctx, time.Until(*moment))
	}
	return ctx.Err()
}

func (i *inboxes) list() []queueadapter.Intake {
	if intakes := i.intakes.Load(); intakes != nil {
		return *intakes
	}
	return nil
}

func (i *inboxes) watch(ctx context.Context, logger *slog.Logger) {
	if i.cancel != nil {
		return
	}
	ctx, i.cancel = context.WithCancel(ctx)
	caughtUp := time.Now()
	for _, intake := range i.list() {
		delay := firstLook
		if folder, ok := intake.Inbox.Source.(*dirinbox.Source); ok {
			delay = min(firstLook+folder.Settling(), maxFirstLook)
		}
		if moment := time.Now().Add(delay); moment.After(caughtUp) {
			caughtUp = moment
		}
		i.watchers.Go(func() {
			if err := intake.Inbox.Source.Watch(ctx, intake); err != nil {
				logger.Error("stopped watching an inbox", "inbox", intake.Inbox.Name, "cause", err)
			}
		})
	}
	i.caughtUp.Store(&caughtUp)
}

func (i *inboxes) stop() {
	if i.cancel != nil {
		i.cancel()
		i.watchers.Wait()
		i.cancel = nil
	}
}

// openInboxes replaces the open inboxes if the edition's differ.
func (w *Worker) openInboxes(ctx context.Context, e *edition) error {
	if w.inboxes.intakes.Load() != nil && slices.Equal(w.inboxes.settings, e.file.Inboxes) {
		return nil
	}
	all := slices.Clone(w.config.Inboxes)
	for _, settings := range e.file.Inboxes {
		source, err := w.openSource(ctx, settings)
		if err != nil {
			return fmt.Errorf("open inbox %s: %w", settings.Name, err)
		}
		all = append(all, queueadapter.Inbox{Name: settings.Name, Source: source, Duplicates: settings.Duplicates, DuplicateWindow: settings.DuplicateWindow})
	}
	intakes := make([]queueadapter.Intake, len(all))
	for i, inbox := range all {
		intakes[i] = queueadapter.NewIntake(inbox, w.config.Store, w.queues.Deliver, w.config.Logger)
	}
	w.inboxes.stop()
	w.inboxes.settings = e.file.Inboxes
	w.inboxes.intakes.Store(&intakes)
	return nil
}

func (w *Worker) openSource(ctx context.Context, inbox flowfile.Inbox) (queueadapter.Source, error) {
	switch {
	case inbox.Dir != "":
		return dirinbox.New(dirinbox.Config{Dir: inbox.Dir, Ready: dirinbox.Ready(inbox.Ready), Settle: inbox.Settle, Marker: inbox.Marker})
	case w.config.OpenInbox == nil:
		return nil, errors.New("a bucket or a broker needs Config.OpenInbox")
	default:
		return w.config.OpenInbox(ctx, string(w.project), inbox)
	}
}
