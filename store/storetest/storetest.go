// Package storetest is the test suite that every [store.Store] passes.
package storetest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
)

// HostileNames are file names that must be kept, and stay text.
var HostileNames = []string{
	"-rf", "a b+c.csv", `$(touch x) "q" 'q'`, "line\nbreak", "\x1b[31mred", "a..b", "100%25 %zz#?&.csv",
	"caf\xe9.csv", `caf\xe9.csv`, "naïve 日本.csv", "__0x41__", "___0x41__\\", strings.Repeat("x", 255), strings.Repeat("\xff", 251) + ".csv",
}

// Run runs the suite, with an empty store for each test.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"objects": objects, "one of many gets a new key": putNew, "bad keys": badKeys, "files": files,
		"a failed write leaves nothing": failedWrite, "a stage cannot harm the bytes": lend, "an original is followed": follow,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// Add stores a new file.
func Add(t *testing.T, s store.Store, name, content string) flow.Arrival {
	t.Helper()
	file := flow.Arrival{ID: store.NewID(time.Now()), Kind: flow.FileArrival, Name: store.EscapeName(name)}
	file, err := store.Add(t.Context(), s, file, strings.NewReader(content))
	require.NoError(t, err)
	return file
}

// Files returns all that the store lists.
func Files(t *testing.T, s store.Store) (all []flow.Arrival) {
	t.Helper()
	for file, err := range s.Files(t.Context()) {
		require.NoError(t, err)
		all = append(all, file)
	}
	return all
}

// Changed asks the store whether the file changed.
func Changed(t *testing.T, s store.Store, file flow.Arrival) bool {
	t.Helper()
	changed, err := s.Changed(t.Context(), file)
	require.NoError(t, err)
	return changed
}

func objects(t *testing.T, s store.Store) {
	ctx := t.Context()
	for _, key := range []string{"logs/b/2", "logs/a-1", "logs/a/1", "files/x", "logs/b/2"} {
		require.NoError(t, s.Put(ctx, key, []byte(key)))
	}
	data, err := s.Get(ctx, "logs/a/1")
	require.NoError(t, err)
	assert.Equal(t, "logs/a/1", string(data))
	for prefix, want := range map[string][]string{
		"": {"files/x", "logs/a-1", "logs/a/1", "logs/b/2"}, "lo": {"logs/a-1", "logs/a/1", "logs/b/2"},
		"logs/a": {"logs/a-1", "logs/a/1"}, "logs/b/": {"logs/b/2"}, "none/": nil, "files/x/": nil,
	} {
		keys, err := s.List(ctx, prefix)
		require.NoError(t, err)
		assert.Equal(t, want, keys, "prefix %q", prefix)
	}
	assert.Empty(t, Files(t, s))
	require.NoError(t, s.Delete(ctx, "logs/a/1"))
	require.NoError(t, s.Delete(ctx, "logs/a/1"))
	for _, key := range []string{"logs/a/1", "none", "files/x/y"} {
		_, err = s.Get(ctx, key)
		assert.ErrorIs(t, err, fs.ErrNotExist, key)
	}
}

func putNew(t *testing.T, s store.Store) {
	var writers sync.WaitGroup
	var winners atomic.Int32
	for range 4 {
		writers.Go(func() {
			if err := s.PutNew(t.Context(), "claim", []byte("x")); err == nil {
				winners.Add(1)
			} else {
				assert.ErrorIs(t, err, fs.ErrExist)
			}
		})
	}
	writers.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func badKeys(t *testing.T, s store.Store) {
	ctx := t.Context()
	file := Add(t, s, "a", "x")
	for _, bad := range []string{"", ".", "..", "../files", "/etc", "a/../../b", "a//b", "a\x00", "\xff"} {
		_, err := s.Get(ctx, bad)
		_, _, lendErr := s.Lend(ctx, file.ID, bad)
		for _, err := range []error{err, lendErr, s.Put(ctx, bad, nil), s.Delete(ctx, bad), s.Remove(ctx, bad), s.Write(ctx, file.ID, bad, strings.NewReader(""))} {
			assert.ErrorIs(t, err, fs.ErrInvalid, "%q", bad)
		}
	}
	keys, _ := s.List(ctx, "../")
	assert.Empty(t, keys)
	assert.Len(t, Files(t, s), 1)
}

func files(t *testing.T, s store.Store) {
	var want []flow.Arrival
	for i, name := range HostileNames {
		content := strings.Repeat("x", i)
		file := Add(t, s, name, content)
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), file.Digest)
		assert.False(t, Changed(t, s, file))
		path, release, err := s.Lend(t.Context(), file.ID, file.Name)
		require.NoError(t, err)
		assert.Equal(t, file.Name, filepath.Base(path))
		assert.Equal(t, content, read(t, path))
		release()
		file.Digest = ""
		file.Added, err = store.IDTime(file.ID)
		require.NoError(t, err)
		want = append(want, file)
	}
	// The last name is too long for some stores to spell out. Whatever they list must lead to the file.
	listed, last := Files(t, s), len(want)-1
	require.Len(t, listed, len(want))
	want[last].Name = listed[last].Name
	assert.Equal(t, want, listed)
	assert.False(t, Changed(t, s, rehashed(t, s, listed[last])))
	assert.True(t, strings.HasSuffix(s.Locate(want[1].ID, want[1].Name), want[1].ID+"/a b+c.csv"))
	for _, file := range append(want[1:], want[1]) {
		require.NoError(t, s.Remove(t.Context(), file.ID))
	}
	assert.Equal(t, want[:1], Files(t, s))
	_, _, err := s.Lend(t.Context(), want[1].ID, want[1].Name)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func rehashed(t *testing.T, s store.Store, file flow.Arrival) flow.Arrival {
	file, err := store.Rehash(t.Context(), s, file)
	require.NoError(t, err)
	return file
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func failedWrite(t *testing.T, s store.Store) {
	for _, size := range []int{10, 20 << 20} {
		broken := io.MultiReader(strings.NewReader(strings.Repeat("x", size)), iotest.ErrReader(io.ErrUnexpectedEOF))
		assert.Error(t, s.Write(t.Context(), store.NewID(time.Now()), "a", broken))
	}
	assert.Empty(t, Files(t, s))
}

func lend(t *testing.T, s store.Store) {
	file := Add(t, s, "a.csv", "original")
	for _, harm := range []func(path string) error{
		os.Remove,
		func(path string) error { return os.Rename(path, path+".old") },
		func(path string) error { return os.WriteFile(path, []byte("spoiled"), 0o600) },
		func(string) error { return nil },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		path, release, err := s.Lend(ctx, file.ID, file.Name)
		cancel()
		require.NoError(t, err)
		assert.Equal(t, "original", read(t, path))
		require.NoError(t, harm(path))
		release()
		assert.NoDirExists(t, filepath.Dir(path))
		assert.False(t, Changed(t, s, file))
	}
}

func follow(t *testing.T, s store.Store) {
	original := filepath.Join(t.TempDir(), "a")
	require.NoError(t, os.WriteFile(original, []byte("half"), 0o600))
	file, keep, err := store.Copy(t.Context(), s, flow.Arrival{ID: store.NewID(time.Now()), Name: "a"}, original, func(*os.File) bool { return false })
	require.NoError(t, err)
	assert.True(t, keep)
	assert.False(t, Changed(t, s, file))

	require.NoError(t, os.WriteFile(original, []byte("half and more"), 0o600))
	assert.True(t, Changed(t, s, file))
	whole := rehashed(t, s, file)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte("half and more"))), whole.Digest)
	assert.True(t, Changed(t, s, file))
	assert.False(t, Changed(t, s, whole))

	// A slower process lands an older copy last.
	require.NoError(t, s.Write(t.Context(), file.ID, file.Name, strings.NewReader("half")))
	assert.Equal(t, whole, rehashed(t, s, file))

	// A process that resumes the copy finds the writer done.
	require.NoError(t, os.WriteFile(original, []byte("all there is to it"), 0o600))
	last, _, err := store.Copy(t.Context(), s, file, original, func(*os.File) bool { return true })
	require.NoError(t, err)
	assert.False(t, Changed(t, s, last))
	assert.True(t, Changed(t, s, whole))
}
