package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store/internal/disk"
)

// origin is the original of a file that had to be copied into the store while
// its writer might still have had it open. It describes the latest copy.
type origin struct {
	Path     string `json:"path"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Digest   string `json:"digest"`
}

func originKey(id string) string { return "intake/origins/" + id }

// outdated is false on a host that can't see the original. The host that can will catch up.
func (o origin) outdated() bool {
	info, err := os.Lstat(o.Path)
	return err == nil && (info.Size() != o.Size || info.ModTime().UnixNano() != o.Modified)
}

// Copy copies the file at path into the store, and fills in its Size and Digest. Unless finished
// then vouches that no writer has it open, the store keeps following it, and the caller must keep it.
func Copy(ctx context.Context, s Store, file flow.Arrival, path string, finished func(*os.File) bool) (copied flow.Arrival, keep bool, err error) {
	original, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return file, true, err
	}
	defer func() { _ = original.Close() }()
	before, err := original.Stat()
	if err != nil {
		return file, true, err
	}
	if file, err = Add(ctx, s, file, original); err != nil {
		return file, true, err
	}
	record := origin{Path: path, Size: file.Size, Modified: before.ModTime().UnixNano(), Digest: file.Digest}
	if finished(original) && !record.outdated() {
		// A record from an earlier try must not be left behind with its digest.
		if earlier, err := readOrigin(ctx, s, file.ID); earlier == nil {
			return file, err != nil, err
		}
	}
	data, err := json.Marshal(record)
	if err != nil {
		return file, true, err
	}
	return file, true, s.Put(ctx, originKey(file.ID), data)
}

func readOrigin(ctx context.Context, s Store, id string) (*origin, error) {
	data, err := s.Get(ctx, originKey(id))
	if err != nil {
		return nil, disk.IgnoreMissing(err)
	}
	record := new(origin)
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("read %s: %w", originKey(id), err)
	}
	return record, nil
}

// OriginChanged is for implementations of [Store.Changed]. It reports whether
// the file was copied by [Copy] from an original that has changed since.
func OriginChanged(ctx context.Context, s Store, file flow.Arrival) (bool, error) {
	record, err := readOrigin(ctx, s, file.ID)
	return record != nil && (record.Digest != file.Digest || record.outdated()), err
}

// CatchUp copies a file again if the store follows its original and that has changed.
func CatchUp(ctx context.Context, s Store, file flow.Arrival) error {
	record, err := readOrigin(ctx, s, file.ID)
	if record == nil {
		return err
	}
	// The stored bytes are checked too: of two processes that copy at once, the slower can land last.
	file.Size, file.Digest = record.Size, record.Digest
	if changed, err := s.Changed(ctx, file); !changed && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, _, err = Copy(ctx, s, file, record.Path, func(*os.File) bool { return false })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// ForgetOrigin stops following a file's original.
func ForgetOrigin(ctx context.Context, s Store, id string) error { return s.Delete(ctx, originKey(id)) }
