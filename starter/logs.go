package starter

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/activities/stagelog"
	"github.com/sluiceflow/sluice/internal/history"
)

const logsEvery = 300 * time.Millisecond

// Output is a piece of what one attempt of a stage printed.
type Output struct {
	stagelog.Attempt
	// Bytes are as the stage wrote them, with secrets masked. They can be anything.
	Bytes []byte
}

// Logs yields the output of a run's attempts, oldest first. Stage, if not empty, is the id
// or path of a stage or of a group around it. With follow it goes on until the run has ended.
func (e *Engine) Logs(ctx context.Context, id, stage string, follow bool) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		reader := &logReader{engine: e, run: id, stage: stage, offsets: map[string]int64{}}
		for more := true; more; {
			execution, err := e.describe(ctx, id)
			if err == nil {
				more, err = reader.readNew(ctx, func(output Output) bool { return yield(output, nil) })
			}
			if err != nil {
				yield(Output{}, fmt.Errorf("read logs: %w", err))
				return
			}
			if more = more && follow && history.IsRunning(execution); more {
				time.Sleep(logsEvery)
			}
		}
	}
}

type logReader struct {
	engine     *Engine
	run, stage string
	// offsets holds how much of each log has been read, or finished.
	offsets map[string]int64
}

const finished = -1

func (r *logReader) readNew(ctx context.Context, yield func(Output) bool) (more bool, err error) {
	files := r.engine.config.Store
	if files == nil {
		return false, errNoStore
	}
	keys, err := stagelog.List(ctx, files, r.engine.WorkflowID(r.run))
	if err != nil {
		return false, err
	}
	for _, key := range keys {
		offset := r.offsets[key]
		if offset == finished {
			continue
		}
		log, err := stagelog.Read(ctx, files, key)
		if err != nil {
			return false, err
		}
		wanted := r.wants(log.Stage)
		if r.offsets[key] = log.Size; log.Ended || !wanted {
			r.offsets[key] = finished
		}
		if wanted && log.Size > offset && !yield(Output{Attempt: log.Attempt, Bytes: log.From(offset)}) {
			return false, nil
		}
	}
	return true, nil
}

// wants treats the colon in the path of a hook, as in on_cancel:alert, like a slash.
func (r *logReader) wants(path string) bool {
	segments := func(path string) string { return "/" + strings.ReplaceAll(path, ":", "/") + "/" }
	return r.stage == "" || strings.Contains(segments(path), segments(r.stage))
}
