// Package bucketstore keeps files and small objects in an S3 bucket.
package bucketstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/internal/disk"
)

// Store implements [store.Store].
type Store struct {
	bucket         *Bucket
	objects, files string
	cache          string
}

// Open opens the store at a URL that [OpenBucket] accepts. Files are lent to stages from the
// local folder cache, and leave it on release or, after a crash, on the next Open.
func Open(ctx context.Context, address, cache string) (*Store, error) {
	cache, err := filepath.Abs(cache)
	if err != nil {
		return nil, fmt.Errorf("find the store's cache: %w", err)
	}
	bucket, err := OpenBucket(ctx, address)
	if err != nil {
		return nil, err
	}
	disk.Clean(cache)
	return &Store{bucket: bucket, objects: bucket.Prefix + "objects/", files: bucket.Prefix + "files/", cache: cache}, nil
}

// Close ends the use of the store.
func (s *Store) Close() error { return s.bucket.Close() }

// explain names the place, and gives the errors of package fs where the interface promises them.
func (s *Store) explain(verb, key string, err error) error {
	switch code := gcerrors.Code(err); {
	case err == nil:
		return nil
	case code == gcerrors.NotFound && !strings.Contains(err.Error(), "NoSuchBucket"):
		err = fs.ErrNotExist
	case code == gcerrors.FailedPrecondition:
		err = fs.ErrExist
	}
	return fmt.Errorf("%s %q: %w", verb, "s3://"+s.bucket.Name+"/"+key, err)
}

func (s *Store) upload(ctx context.Context, key string, content io.Reader, ifNew bool) error {
	options := &blob.WriterOptions{ContentType: "application/octet-stream", IfNotExist: ifNew}
	return s.explain("write", key, s.bucket.Upload(ctx, key, content, options))
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	return s.upload(ctx, s.objects+key, bytes.NewReader(data), false)
}

// PutNew implements [store.Store]. It needs a server that honours If-None-Match.
func (s *Store) PutNew(ctx context.Context, key string, data []byte) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	err := s.upload(ctx, s.objects+key, bytes.NewReader(data), true)
	// These are the answers to a writer that meets another one at the key.
	if errors.Is(err, fs.ErrNotExist) || err != nil && strings.Contains(err.Error(), "ConditionalRequestConflict") {
		return s.explain("write", s.objects+key, fs.ErrExist)
	}
	return err
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := store.CheckKey(key); err != nil {
		return nil, err
	}
	data, err := s.bucket.ReadAll(ctx, s.objects+key)
	return data, s.explain("read", s.objects+key, err)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, prefix string) (keys []string, err error) {
	for object, err := range s.list(ctx, s.objects+prefix) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, strings.TrimPrefix(object.Key, s.objects))
	}
	slices.Sort(keys)
	return keys, nil
}

func (s *Store) list(ctx context.Context, prefix string) iter.Seq2[*blob.ListObject, error] {
	return func(yield func(*blob.ListObject, error) bool) {
		for listing := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
			object, err := listing.Next(ctx)
			if err == io.EOF {
				return
			} else if err != nil {
				yield(nil, s.explain("list", prefix, err))
				return
			} else if !strings.HasSuffix(object.Key, "/") && !yield(object, nil) {
				return
			}
		}
	}
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	return s.delete(ctx, s.objects+key)
}

func (s *Store) delete(ctx context.Context, key string) error {
	return disk.IgnoreMissing(s.explain("delete", key, s.bucket.Delete(ctx, key)))
}

// unsafeInKey matches what XML can't carry, what some servers read as a slash, and the start of an escape.
var unsafeInKey = regexp.MustCompile(`[\x00-\x1f\\]|__0x`)

// fileKey escapes in the way that gocloud.dev undoes in a listing. Some servers
// limit a name as file systems do, so one that would grow too long is blurred instead.
func (s *Store) fileKey(id, name string) string {
	escaped := unsafeInKey.ReplaceAllStringFunc(name, func(match string) string {
		if rest, found := strings.CutSuffix(match, "0x"); found {
			return rest + "__0x30__x"
		}
		return fmt.Sprintf("__%#x__", match[0])
	})
	if len(escaped) > store.MaxName {
		escaped = unsafeInKey.ReplaceAllString(name, "~")
	}
	return s.files + id + "/" + escaped
}

// Write implements [store.Store].
func (s *Store) Write(ctx context.Context, id, name string, content io.Reader) error {
	if err := store.CheckFile(id, name); err != nil {
		return err
	}
	return s.upload(ctx, s.fileKey(id, name), strictReader{content}, false)
}

// strictReader keeps the uploader from taking a source that broke off for one that ended.
type strictReader struct{ io.Reader }

func (r strictReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the source broke off")
	}
	return n, err
}

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, id, name string) (io.ReadCloser, error) {
	if err := store.CheckFile(id, name); err != nil {
		return nil, err
	}
	reader, err := s.bucket.NewReader(ctx, s.fileKey(id, name), nil)
	if err != nil {
		return nil, s.explain("read", s.fileKey(id, name), err)
	}
	return reader, nil
}

// Locate implements [store.Store].
func (s *Store) Locate(id, name string) string {
	return "s3://" + s.bucket.Name + "/" + s.fileKey(id, name)
}

// Lend implements [store.Store].
func (s *Store) Lend(ctx context.Context, id, name string) (string, func(), error) {
	return store.LendCopy(ctx, s, s.cache, id, name)
}

// Changed implements [store.Store]. An object is never written in place, so only its original can change.
func (s *Store) Changed(ctx context.Context, file flow.Arrival) (bool, error) {
	if err := store.CheckFile(file.ID, file.Name); err != nil {
		return false, err
	}
	if changed, err := store.OriginChanged(ctx, s, file); changed || err != nil {
		return changed, err
	}
	attributes, err := s.bucket.Attributes(ctx, s.fileKey(file.ID, file.Name))
	return err == nil && attributes.Size != file.Size, s.explain("check", s.fileKey(file.ID, file.Name), err)
}

// Files implements [store.Store].
func (s *Store) Files(ctx context.Context) iter.Seq2[flow.Arrival, error] {
	return func(yield func(flow.Arrival, error) bool) {
		for object, err := range s.list(ctx, s.files) {
			if err != nil {
				yield(flow.Arrival{}, err)
				return
			}
			id, name, _ := strings.Cut(strings.TrimPrefix(object.Key, s.files), "/")
			added, err := store.IDTime(id)
			if err == nil && !yield(flow.Arrival{ID: id, Kind: flow.FileArrival, Name: name, Size: object.Size, Added: added}, nil) {
				return
			}
		}
	}
}

// Remove implements [store.Store].
func (s *Store) Remove(ctx context.Context, id string) error {
	if _, err := store.IDTime(id); err != nil {
		return err
	}
	if err := store.ForgetOrigin(ctx, s, id); err != nil {
		return err
	}
	for object, err := range s.list(ctx, s.fileKey(id, "")) {
		if err == nil {
			err = s.delete(ctx, s.fileKey(id, path.Base(object.Key)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
