// Package sdklog passes the Temporal SDK's log on to slog without its routine chatter.
package sdklog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/log"
)

const repeatAfter = time.Minute

// New returns a logger for the SDK. The troubles that a user must know of are
// logged in plain words, once a minute each. All else is logged just below the debug level.
func New(logger *slog.Logger) log.Logger {
	return &quiet{logger: logger, last: map[string]time.Time{}}
}

type quiet struct {
	logger *slog.Logger
	mu     sync.Mutex
	last   map[string]time.Time
}

func plainWords(message string) string {
	switch message {
	case "Failed to poll for task.":
		return "cannot get work from Temporal; trying again"
	case "Workflow panic":
		return "a workflow cannot go on with this worker's code; Temporal keeps it and tries again"
	default:
		return ""
	}
}

func (q *quiet) log(message string, keyvals []any) {
	if words := plainWords(message); words != "" && !stopping(keyvals) && q.due(message) {
		q.logger.Warn(words, keyvals...)
	} else if q.logger.Enabled(context.Background(), slog.LevelDebug-1) {
		q.logger.Log(context.Background(), slog.LevelDebug-1, "temporal: "+message, keyvals...)
	}
}

// stopping reports whether the trouble is only that the worker is being stopped.
func stopping(keyvals []any) bool {
	return slices.ContainsFunc(keyvals, func(value any) bool {
		err, _ := value.(error)
		var cancelled *serviceerror.Canceled
		return errors.Is(err, context.Canceled) || errors.As(err, &cancelled)
	})
}

func (q *quiet) due(message string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	due := time.Since(q.last[message]) > repeatAfter
	if due {
		q.last[message] = time.Now()
	}
	return due
}

func (q *quiet) Debug(message string, keyvals ...any) { q.log(message, keyvals) }
func (q *quiet) Info(message string, keyvals ...any)  { q.log(message, keyvals) }
func (q *quiet) Warn(message string, keyvals ...any)  { q.log(message, keyvals) }
func (q *quiet) Error(message string, keyvals ...any) { q.log(message, keyvals) }
