package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/filepaths"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// loans gives one attempt local paths for the files that it reads of, and takes them back at its end.
type loans struct {
	ctx   context.Context
	store store.Store
	shelf *shelf
	// round names the run and how often it has been retried.
	round string

	mu   sync.Mutex
	lent map[string]*loan
	// standIns maps each lent path, as a JSON string, back to what the run's data holds for the file.
	standIns []string
	failed   error
}

func (l *loans) lend(id, name string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lent := l.lent[id]; lent != nil {
		return lent.path, nil
	}
	if l.store == nil {
		return "", fmt.Errorf("open file %s: this worker has no store", name)
	}
	lent, err := l.shelf.borrow(l.ctx, l.store, l.round, id, name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) && l.ctx.Err() == nil {
			l.failed = err
		}
		return "", err
	}
	if l.lent == nil {
		l.lent = map[string]*loan{}
	}
	l.lent[id] = lent
	l.standIns = append(l.standIns, filepaths.Quote(lent.path), filepaths.Quote(workflows.FileStandIn(id, name)))
	return lent.path, nil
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
	return filepaths.Resolve(value, l.loans.lend)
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
		if all[key], err = filepaths.Resolve(value, l.loans.lend); err != nil {
			return nil, err
		}
	}
	return all, err
}
