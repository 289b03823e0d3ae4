// Package stagelog keeps the output of each attempt of a stage in the store, bounded in size.
package stagelog

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/store"
)

// The start and the end of an attempt's output are kept, up to these sizes.
const (
	MaxHead = 256 << 10
	MaxTail = 768 << 10
)

const (
	root       = "logs/"
	flushEvery = time.Second
	putTimeout = 5 * time.Second
)

// Attempt says whose output a log is.
type Attempt struct {
	// Stage is the stage's path, and Method is execute, cancel or check.
	Stage  string `json:"stage"`
	Method string `json:"method"`
	// Round counts the run's earlier attempts, and Attempt the stage's own from 1.
	Round   int       `json:"round"`
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
}

// Log is the output of one attempt so far.
type Log struct {
	Attempt
	// Size counts all that was written, kept or not.
	Size  int64 `json:"size"`
	Ended bool  `json:"ended"`
	kept  []byte
}

// From returns the output after the first offset bytes, with a note in place of any that was not kept.
func (l *Log) From(offset int64) []byte {
	dropped := l.Size - int64(len(l.kept))
	switch {
	case dropped == 0:
		return l.kept[min(offset, l.Size):]
	case offset >= MaxHead+dropped:
		return l.kept[min(offset, l.Size)-dropped:]
	}
	note := fmt.Sprintf("\n[... %d bytes left out ...]\n", MaxHead+dropped-max(offset, MaxHead))
	return bytes.Join([][]byte{l.kept[min(offset, MaxHead):MaxHead], l.kept[MaxHead:]}, []byte(note))
}

// Writer stores what is written to it every second, and when it is closed. It stores nothing for a silent stage.
type Writer struct {
	store    store.Store
	workflow string

	// flushing keeps an older state from overwriting a newer one.
	flushing sync.Mutex
	key      string

	mu    sync.Mutex
	log   Log
	timer *time.Timer
}

// NewWriter returns the log of one attempt in the run with the given workflow id.
func NewWriter(files store.Store, workflowID string, attempt Attempt) *Writer {
	return &Writer{store: files, workflow: workflowID, log: Log{Attempt: attempt}}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log.Size += int64(len(p))
	if w.log.kept = append(w.log.kept, p...); len(w.log.kept) > MaxHead+2*MaxTail {
		w.trim()
	}
	if w.timer == nil && !w.log.Ended {
		w.timer = time.AfterFunc(flushEvery, func() { _ = w.flush(false) }) // Close reports a store that stays broken
	}
	return len(p), nil
}

func (w *Writer) trim() {
	if kept := w.log.kept; len(kept) > MaxHead+MaxTail {
		w.log.kept = append(kept[:MaxHead], kept[len(kept)-MaxTail:]...)
	}
}

// Close stores the log for the last time.
func (w *Writer) Close() error { return w.flush(true) }

func (w *Writer) flush(last bool) error {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	content, err := w.encode(last)
	if err != nil || content == nil {
		return err
	}
	if w.key == "" {
		w.key = fmt.Sprintf("%s%019d-%.8s", prefix(w.workflow), w.log.Started.UnixNano(), rand.Text())
	}
	ctx, cancel := context.WithTimeout(context.Background(), putTimeout)
	defer cancel()
	return w.store.Put(ctx, w.key, content)
}

// encode returns a line of JSON and the bytes, or nil if there is nothing to store.
func (w *Writer) encode(last bool) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	w.timer, w.log.Ended = nil, w.log.Ended || last
	if w.log.Size == 0 {
		return nil, nil
	}
	w.trim()
	header, err := json.Marshal(w.log)
	return bytes.Join([][]byte{header, w.log.kept}, []byte("\n")), err
}

func prefix(workflowID string) string {
	sum := sha256.Sum256([]byte(workflowID))
	return fmt.Sprintf("%s%x/", root, sum[:12])
}

// List returns the keys of a run's logs, oldest first.
func List(ctx context.Context, files store.Store, workflowID string) ([]string, error) {
	return files.List(ctx, prefix(workflowID))
}

// Read returns the log with the given key.
func Read(ctx context.Context, files store.Store, key string) (*Log, error) {
	content, err := files.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read log: %w", err)
	}
	header, kept, _ := bytes.Cut(content, []byte("\n"))
	log := &Log{kept: kept}
	if err := json.Unmarshal(header, log); err != nil {
		return nil, fmt.Errorf("read log %s: %w", key, err)
	}
	if int64(len(kept)) != min(log.Size, MaxHead+MaxTail) {
		return nil, fmt.Errorf("read log %s: it is damaged", key)
	}
	return log, nil
}

// Prune deletes the logs of attempts that began before the given time.
func Prune(ctx context.Context, files store.Store, before time.Time) error {
	keys, err := files.List(ctx, root)
	for _, key := range keys {
		stamp, _, _ := strings.Cut(path.Base(key), "-")
		if started, bad := strconv.ParseInt(stamp, 10, 64); bad == nil && time.Unix(0, started).Before(before) {
			err = errors.Join(err, files.Delete(ctx, key))
		}
	}
	return err
}
