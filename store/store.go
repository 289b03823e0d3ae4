// Package store keeps the bytes of files that have arrived, and small objects
// such as project versions and logs. [OpenDir] opens a store on a local or
// shared file system; package bucketstore opens one in S3.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"sync"

	"github.com/sluiceflow/sluice/flow"
)

// Store is safe for use by many goroutines, processes and hosts at once.
// Where a key or a file is missing, errors match [fs.ErrNotExist].
type Store interface {
	// Put writes a small object, atomically and durably. Keys are slash-separated.
	// Those under "intake/" belong to the inboxes.
	Put(ctx context.Context, key string, data []byte) error
	// PutNew is like Put, but fails with [fs.ErrExist] if the key is there.
	PutNew(ctx context.Context, key string, data []byte) error
	// Get reads a small object.
	Get(ctx context.Context, key string) ([]byte, error)
	// List returns the keys that start with prefix, sorted.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete removes a small object, if it is there.
	Delete(ctx context.Context, key string) error

	// Write stores a file's bytes, whole or not at all, and durably.
	Write(ctx context.Context, id, name string, content io.Reader) error
	// Open reads a file's bytes.
	Open(ctx context.Context, id, name string) (io.ReadCloser, error)
	// Locate tells people where a file's bytes are. It does no I/O.
	Locate(id, name string) string
	// Lend copies a file, under its name, into a local folder of its own, which lasts until release.
	Lend(ctx context.Context, id, name string) (path string, release func(), err error)
	// Changed reports whether the file's writer went on after it was taken, so that
	// the store holds, or will hold, other bytes than its Size and Digest say.
	Changed(ctx context.Context, file flow.Arrival) (bool, error)
	// Files yields the ID, Kind, Name, Size and Added of every stored file, oldest first.
	// That includes files which are still on their way to the queues.
	Files(ctx context.Context) iter.Seq2[flow.Arrival, error]
	// Remove deletes a file, if it is there.
	Remove(ctx context.Context, id string) error
}

// CheckKey refuses a key that could lead out of a store.
func CheckKey(key string) error {
	if key == "." || !fs.ValidPath(key) || strings.ContainsRune(key, 0) {
		return fmt.Errorf("bad store key %.300q: it must be UTF-8 names joined by /, none of them . or ..: %w", key, fs.ErrInvalid)
	}
	return nil
}

// CheckFile refuses an id or a name that no stored file can have.
func CheckFile(id, name string) error {
	if _, err := IDTime(id); err != nil {
		return err
	}
	if CheckKey(name) != nil || strings.Contains(name, "/") || len(name) > MaxName {
		return fmt.Errorf("bad file name %.300q: %w", name, fs.ErrInvalid)
	}
	return nil
}

// Add writes content to the store as the given file, and fills in its Size and Digest.
func Add(ctx context.Context, s Store, file flow.Arrival, content io.Reader) (flow.Arrival, error) {
	hash := sha256.New()
	counted := &meter{ctx: ctx, source: io.TeeReader(content, hash)}
	if err := s.Write(ctx, file.ID, file.Name, counted); err != nil {
		return file, err
	}
	file.Size, file.Digest = counted.total, hex.EncodeToString(hash.Sum(nil))
	return file, nil
}

// Rehash returns the file with the Size and Digest of all that its writer has written by now.
func Rehash(ctx context.Context, s Store, file flow.Arrival) (flow.Arrival, error) {
	if err := CatchUp(ctx, s, file); err != nil {
		return file, err
	}
	return Measure(ctx, s, file)
}

// Measure returns the file with the Size and Digest of its stored bytes.
func Measure(ctx context.Context, s Store, file flow.Arrival) (flow.Arrival, error) {
	content, err := s.Open(ctx, file.ID, file.Name)
	if err != nil {
		return file, err
	}
	defer func() { _ = content.Close() }()
	hash := sha256.New()
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	size, err := io.CopyBuffer(hash, &meter{ctx: ctx, source: content}, buffer[:])
	if err != nil {
		return file, fmt.Errorf("read file %s: %w", file.ID, err)
	}
	file.Size, file.Digest = size, hex.EncodeToString(hash.Sum(nil))
	return file, nil
}

// buffers spares each of thousands of small files a buffer of its own.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// meter counts what is read, and stops a long read when its context ends.
type meter struct {
	ctx    context.Context
	source io.Reader
	total  int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.source.Read(p)
	m.total += int64(n)
	return n, err
}
