package queueadapter

import (
	"context"
	"errors"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
)

// Unconfirmed returns the files that were moved into the store by a process that stopped before
// the sink accepted them, oldest first. It can return both files and an error about others.
//
// Only a rename leaves a file in the store alone. One that is copied there stays with
// its source until the sink has it, and that source's Watch or Scan finishes the job.
func Unconfirmed(ctx context.Context, s store.Store) (files []flow.Delivery, err error) {
	err = eachAbandoned(s, func(batch *store.Batch) error {
		measured, err := batch.Measure(ctx)
		if err == nil {
			files = append(files, measured...)
		}
		return errors.Join(err, batch.Close(nil))
	})
	return files, err
}

// Confirm records that the queues have these files, so that [Unconfirmed] leaves them out.
func Confirm(_ context.Context, s store.Store, ids []string) error {
	return eachAbandoned(s, func(batch *store.Batch) error { return batch.Close(ids) })
}

// OnTheirWay returns the ids of the stored files that the sink is not known to have, whether their process lives or not.
func OnTheirWay(s store.Store) (map[string]bool, error) {
	if dir, ok := s.(*store.Dir); ok {
		return dir.Pending()
	}
	return nil, nil
}

func eachAbandoned(s store.Store, finish func(*store.Batch) error) (all error) {
	dir, ok := s.(*store.Dir)
	if !ok {
		return nil
	}
	for batch, err := range dir.Abandoned() {
		if err == nil {
			err = finish(batch)
		}
		all = errors.Join(all, err)
	}
	return all
}
