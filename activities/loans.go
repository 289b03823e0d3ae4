package activities

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/filepaths"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// maxNamedFiles is the most files in one value that a stage gets private copies of. A longer
// list is in the context of every stage after it, and most of those open one of its files at most.
const maxNamedFiles = 16

// loans gives one attempt local paths for the files that it reads of, and takes them back at its end.
type loans struct {
	ctx   context.Context
	store store.Store
	shelf *shelf
	// round names the run and how often it has been retried.
	round string
	// undoing lets an undo go ahead without a file that has been pruned. It may not need it.
	undoing bool

	mu   sync.Mutex
	lent map[loan]*fileCopy
	// standIns maps each lent path, as a JSON string, back to what the run's data holds for the file.
	standIns []string
	failed   error
}

type loan struct {
	id      string
	private bool
}

// resolve puts local paths in place of the stand-ins in a value.
func (l *loans) resolve(value json.RawMessage) (json.RawMessage, error) {
	private := bytes.Count(value, []byte(workflows.FilePrefix)) <= maxNamedFiles
	return filepaths.Resolve(value, func(id, name string) (string, error) { return l.lend(loan{id, private}, name) })
}

func (l *loans) lend(wanted loan, name string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lent := cmp.Or(l.lent[loan{wanted.id, true}], l.lent[wanted]); lent != nil {
		return lent.path, nil
	}
	if l.store == nil {
		return "", fmt.Errorf("open file %s: this worker has no store", name)
	}
	lent, err := l.shelf.borrow(l.ctx, l.store, l.round, wanted.id, name, wanted.private)
	if missing := errors.Is(err, fs.ErrNotExist); missing && l.undoing {
		return l.store.Locate(wanted.id, name), nil
	} else if err != nil {
		if !missing && l.ctx.Err() == nil {
			l.failed = err
		}
		return "", err
	}
	if l.lent == nil {
		l.lent = map[loan]*fileCopy{}
	}
	l.lent[wanted] = lent
	l.standIns = append(l.standIns, filepaths.Quote(lent.path), filepaths.Quote(workflows.FileStandIn(wanted.id, name)))
	return lent.path, nil
}

// fetchAll lends all files of the sources, and returns the store's trouble. A file that is missing is left for the stage to find so.
func (l *loans) fetchAll(sources ...flow.Source) error {
	l.failed = nil // no stage has the sources yet
	for _, source := range sources {
		_, _ = source.All()
	}
	return cmp.Or(l.trouble(), l.ctx.Err())
}

// vouchFor fails a stage that may have read other bytes than those that were sent.
func (l *loans) vouchFor(result *workflows.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lent := range l.lent {
		if result.Failure == nil && l.shelf.isSpoiled(lent) {
			result.Undo, result.Recovered = true, false
			result.Failure = &flow.Failure{Type: flow.FailureFileChanged, Message: fmt.Sprintf(
				"stages that ran side by side shared a copy of %s, and one of them changed or moved it; have that stage make a copy of its own", filepath.Base(lent.path))}
		}
	}
}

// takeBack replaces the lent paths in what a stage hands on, since they end with the attempt.
func (l *loans) takeBack(result *workflows.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.standIns) == 0 || len(result.Set)+len(result.Value) == 0 {
		return
	}
	replacer := strings.NewReplacer(l.standIns...)
	for key, value := range result.Set {
		result.Set[key] = json.RawMessage(replacer.Replace(string(value)))
	}
	result.Value = json.RawMessage(replacer.Replace(string(result.Value)))
}

// trouble returns the error of a store that could not be reached, which is no fault of the stage's.
func (l *loans) trouble() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failed
}

func (l *loans) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lent := range l.lent {
		l.shelf.giveBack(lent)
	}
}

func (l *loans) over(source flow.Source) flow.Source { return lending{source, l} }

type lending struct {
	source flow.Source
	loans  *loans
}

func (l lending) Get(key string) (json.RawMessage, error) {
	value, err := l.source.Get(key)
	if err == nil && value != nil && key == flow.FileKey {
		err = checkStored(value)
	}
	if err != nil {
		return nil, err
	}
	return l.loans.resolve(value)
}

// checkStored keeps a forged input from passing off any path on the worker as the run's file.
func checkStored(value json.RawMessage) error {
	var file flow.Arrival
	if json.Unmarshal(value, &file) != nil || store.CheckFile(file.ID, file.Name) != nil || file.Path != workflows.FileStandIn(file.ID, file.Name) {
		return fmt.Errorf("open file %.300q: it is not a file of the store", file.Path)
	}
	return nil
}

func (l lending) All() (flow.Data, error) {
	all, err := l.source.All()
	for key, value := range all {
		if all[key], err = l.loans.resolve(value); err != nil {
			return nil, err
		}
	}
	return all, err
}
