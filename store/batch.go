package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store/internal/disk"
)

// Move is a file that is about to be renamed into a [Dir].
type Move struct {
	File flow.Delivery `json:"file"`
	// From is the file's absolute path.
	From string `json:"-"`
	// Marker is a file that must go once this one has moved.
	Marker *Marker `json:"marker,omitempty"`
}

// Marker tells a marker file from a later one of the same name.
type Marker struct {
	// Path is bytes because JSON text can't hold every path.
	Path     []byte `json:"path"`
	Modified int64  `json:"modified"`
}

func (m *Marker) remove() error {
	if m == nil {
		return nil
	}
	info, err := os.Lstat(string(m.Path))
	if err == nil && info.ModTime().UnixNano() == m.Modified {
		err = os.Remove(string(m.Path))
	}
	return disk.IgnoreMissing(err)
}

// entry is a line of a journal.
type entry struct {
	Moves     []Move   `json:"moves,omitempty"`
	Confirmed []string `json:"confirmed,omitempty"`
}

// Batch is a group of files on their way from an inbox to the queues. Its journal names them
// before the first one moves, and is locked for as long as a live process works on them.
type Batch struct {
	dir     *Dir
	journal *os.File
	// moved are the files that are in the store and not confirmed.
	moved []Move
}

// Begin records that the files are about to move. The batch must be closed.
func (d *Dir) Begin(moves []Move) (*Batch, error) {
	for _, move := range moves {
		if err := CheckFile(move.File.ID, move.File.Name); err != nil {
			return nil, err
		}
	}
	journal, err := disk.CreateLocked(d.journals, moves[0].File.ID+"-")
	if err != nil {
		return nil, fmt.Errorf("write to the store: %w", err)
	}
	b := &Batch{dir: d, journal: journal}
	err = errors.Join(json.NewEncoder(journal).Encode(entry{Moves: moves}), disk.Sync(journal.Name(), d.journals))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("write to the store: %w", err), b.Close(nil))
	}
	return b, nil
}

// Move renames one of the batch's files into the store. It reports false, and no error, if the file
// that was seen is no longer there. Of several processes that try it, one succeeds.
func (b *Batch) Move(move Move, seen fs.FileInfo) (bool, error) {
	folder, target := b.dir.folder(move.File.ID), b.dir.Locate(move.File.ID, move.File.Name)
	err := os.Mkdir(folder, 0o700)
	if errors.Is(err, fs.ErrNotExist) {
		err = disk.MakeDirs(folder)
	}
	if err != nil {
		return false, err
	}
	moveErr := os.Rename(move.From, target)
	// The target has the last word: over NFS, a rename that was sent twice succeeds and reports failure.
	info, err := os.Lstat(target)
	if err != nil && moveErr != nil {
		return false, errors.Join(disk.IgnoreMissing(moveErr), os.Remove(folder))
	}
	if err == nil {
		// A successor that took the name in the last instant may not be ready, so it goes back.
		if !os.SameFile(info, seen) && disk.RenameNew(target, move.From) == nil {
			return false, os.Remove(folder)
		}
		b.dir.stamp(move.File.ID, info)
	}
	b.moved = append(b.moved, move)
	return true, move.Marker.remove()
}

// Sync makes the files that were moved, and their moves, survive a power loss.
func (b *Batch) Sync() error {
	var paths, parents []string
	for _, move := range b.moved {
		folder := b.dir.folder(move.File.ID)
		paths = append(paths, folder, b.dir.Locate(move.File.ID, move.File.Name))
		parents = append(parents, filepath.Dir(folder))
		if move.From != "" {
			parents = append(parents, filepath.Dir(move.From))
		}
	}
	slices.Sort(parents)
	return disk.Sync(append(paths, slices.Compact(parents)...)...)
}

// Files returns the files that are in the store and not confirmed, as they were given to Begin.
func (b *Batch) Files() []flow.Delivery {
	files := make([]flow.Delivery, len(b.moved))
	for i, move := range b.moved {
		files[i] = move.File
	}
	return files
}

// Measure is like Files, with Size and Digest. A file that can't be read is marked for the error queue.
func (b *Batch) Measure(ctx context.Context) ([]flow.Delivery, error) {
	files := b.Files()
	for i := range files {
		var err error
		if files[i].Arrival, err = Measure(ctx, b.dir, files[i].Arrival); err != nil {
			files[i].Reason, files[i].Detail = flow.ReasonUnreadable, err.Error()
		}
	}
	return files, ctx.Err()
}

// Close ends the work on the batch. Files other than the confirmed ones are left to [Dir.Abandoned].
// It syncs nothing: a confirmation that is lost only repeats a delivery.
func (b *Batch) Close(confirmed []string) (err error) {
	before := len(b.moved)
	b.drop(confirmed)
	if len(b.moved) == 0 {
		err = os.Remove(b.journal.Name())
	} else if len(b.moved) < before {
		err = json.NewEncoder(b.journal).Encode(entry{Confirmed: confirmed})
	}
	return errors.Join(err, disk.Unlock(b.journal))
}

func (b *Batch) drop(ids []string) {
	ids = slices.Sorted(slices.Values(ids))
	b.moved = slices.DeleteFunc(b.moved, func(move Move) bool {
		_, found := slices.BinarySearch(ids, move.File.ID)
		return found
	})
}

// Abandoned yields the batches that no live process works on, oldest first. Each must be closed.
func (d *Dir) Abandoned() iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		disk.Clean(d.scratch)
		for journal, err := range disk.Abandoned(d.journals) {
			var b *Batch
			if err == nil {
				b, err = d.resume(journal)
			}
			if !yield(b, err) {
				return
			}
		}
	}
}

// Pending returns the ids of the files in all batches that are not finished, abandoned or not.
func (d *Dir) Pending() (map[string]bool, error) {
	journals, err := os.ReadDir(d.journals)
	if err != nil {
		return nil, err
	}
	pending := map[string]bool{}
	for _, journal := range journals {
		data, err := os.ReadFile(filepath.Join(d.journals, journal.Name()))
		if disk.IgnoreMissing(err) != nil {
			return nil, err
		}
		for _, line := range parseJournal(data) {
			for _, move := range line.Moves {
				pending[move.File.ID] = true
			}
			for _, id := range line.Confirmed {
				delete(pending, id)
			}
		}
	}
	return pending, nil
}

// parseJournal skips a line that a crash cut short. Nothing moved before the first line was whole.
func parseJournal(data []byte) (entries []entry) {
	for line := range bytes.Lines(data) {
		var parsed entry
		if json.Unmarshal(line, &parsed) == nil {
			entries = append(entries, parsed)
		}
	}
	return entries
}

func (d *Dir) resume(journal *os.File) (*Batch, error) {
	b := &Batch{dir: d, journal: journal}
	err := b.read()
	if err == nil {
		err = b.Sync()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("resume %s: %w", journal.Name(), err), disk.Unlock(journal))
	}
	return b, nil
}

func (b *Batch) read() error {
	data, err := io.ReadAll(b.journal)
	if err != nil {
		return err
	}
	for _, line := range parseJournal(data) {
		for _, move := range line.Moves {
			if err := b.recover(move); err != nil {
				return err
			}
		}
		b.drop(line.Confirmed)
	}
	return nil
}

// recover finds out whether a move took place, and finishes or forgets it.
func (b *Batch) recover(move Move) error {
	if err := CheckFile(move.File.ID, move.File.Name); err != nil {
		return err
	}
	if _, err := os.Lstat(b.dir.Locate(move.File.ID, move.File.Name)); err != nil {
		_ = os.Remove(b.dir.folder(move.File.ID))
		return disk.IgnoreMissing(err)
	}
	b.moved = append(b.moved, move)
	_ = move.Marker.remove() // A marker that can't be removed must not hold up the file.
	return nil
}
