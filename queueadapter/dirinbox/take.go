package dirinbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
)

const (
	// largeFile is the size above which a file travels alone, beside the others.
	largeFile = 16 << 20
	// maxBatchBytes bounds how long the first file of a batch waits for the last to be read.
	maxBatchBytes = 64 << 20
)

// taker moves files out of the inbox, for one call of Watch or Scan.
type taker struct {
	*Source
	in queueadapter.Intake
	// distant is set once a rename has shown that the store is on another file system.
	distant atomic.Bool
}

// load is a batch that has left the inbox.
type load struct {
	*store.Batch
	// spool is where the files are, if they are still to be copied to the store.
	spool *store.Dir
}

// batches splits small files into the groups that move together.
func batches(files []candidate) (groups [][]candidate) {
	for len(files) > 0 {
		count, size := 1, files[0].Size()
		for ; count < min(len(files), queueadapter.MaxBatch) && size < maxBatchBytes; count++ {
			size += files[count].Size()
		}
		groups, files = append(groups, files[:count]), files[count:]
	}
	return groups
}

// take renames into the store, or else into the spool, those files that are still at rest.
// It tells refused of each file that it could not move. The load must be delivered.
func (t *taker) take(files []candidate, refused func(name string, err error)) (load, error) {
	if dir, local := t.in.Store.(*store.Dir); local && !t.distant.Load() {
		batch, err := t.move(dir, files, refused)
		if !errors.Is(err, syscall.EXDEV) {
			return load{Batch: batch}, err
		}
		t.distant.Store(true)
	}
	spool, err := t.openSpool(true)
	if err != nil {
		return load{}, err
	}
	batch, err := t.move(spool, files, refused)
	return load{Batch: batch, spool: spool}, err
}

func (t *taker) move(to *store.Dir, files []candidate, refused func(string, error)) (*store.Batch, error) {
	moves, now := make([]store.Move, len(files)), time.Now()
	for i, file := range files {
		// A microsecond apart, so that ids and times keep the files' order.
		moves[i] = store.Move{File: t.in.NewFile(file.Name(), now.Add(time.Duration(i)*time.Microsecond)), From: t.path(file.Name())}
		if file.marker != nil {
			moves[i].Marker = &store.Marker{Path: []byte(t.path(file.marker.Name())), Modified: file.marker.ModTime().UnixNano()}
		}
	}
	batch, err := to.Begin(moves)
	if err != nil {
		return nil, err
	}
	for i, file := range files {
		atRest, err := t.atRest(file.FileInfo)
		if atRest {
			_, err = batch.Move(moves[i], file.FileInfo)
		}
		if errors.Is(err, syscall.EXDEV) {
			return nil, errors.Join(err, batch.Close(nil))
		} else if err != nil {
			refused(file.Name(), err)
		}
	}
	return batch, nil
}

// deliver hands a load to the queues. What it can't deliver is found again by its journal.
func (t *taker) deliver(ctx context.Context, l load) (delivered []flow.Delivery, err error) {
	defer func() { err = errors.Join(err, l.Close(queueadapter.IDs(delivered))) }()
	if err := l.Sync(); err != nil {
		return nil, fmt.Errorf("sync files: %w", err)
	}
	if l.spool != nil {
		return t.forward(ctx, l)
	}
	files, err := l.Measure(ctx)
	if err == nil {
		err = t.in.Deliver(ctx, files)
	}
	if err != nil {
		return nil, err
	}
	return files, nil
}
