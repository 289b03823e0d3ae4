package store_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/storetest"
)

func newDir(t *testing.T) *store.Dir {
	dir, err := store.NewDir(t.TempDir())
	require.NoError(t, err)
	return dir
}

func TestDir(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return newDir(t) })
}

func TestIDsKeepAndSortByTheirTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := time.UnixMicro(rapid.Int64Range(0, 1<<54).Draw(t, "micros")).UTC()
		id := store.NewID(at)
		got, err := store.IDTime(id)
		require.NoError(t, err)
		require.Equal(t, at, got)
		require.Regexp(t, `^[0-9a-v]{20}$`, id)
		require.NotEqual(t, id, store.NewID(at))
		require.Less(t, id, store.NewID(at.Add(time.Microsecond)))
	})
	for _, bad := range []string{"", "abc", "000000000/../0000000", strings.Repeat("z", 20)} {
		_, err := store.IDTime(bad)
		assert.Error(t, err, bad)
	}
}

func TestEscapeName(t *testing.T) {
	for _, plain := range []string{"a.csv", "caf%C3%A9", `a\b`, `\x41`, "日本\n"} {
		assert.Equal(t, plain, store.EscapeName(plain))
	}
	assert.Equal(t, `caf\xe9.csv`, store.EscapeName("caf\xe9.csv"))
	pieces := rapid.SampledFrom([]string{`\`, "x", "5c", "ff", "2f", "\xff", "\xc3", "é", "/", "\x00", "a"})
	rapid.Check(t, func(t *rapid.T) {
		short := strings.Join(rapid.SliceOfN(pieces, 1, 12).Draw(t, "pieces"), "")
		require.Equal(t, short, store.UnescapeName(store.EscapeName(short)))
		long := store.EscapeName(strings.Repeat(short, 300) + ".csv")
		require.True(t, utf8.ValidString(long) && strings.HasSuffix(long, ".csv"))
		require.NoError(t, store.CheckFile(store.NewID(time.Now()), long))
		require.NotEqual(t, long, store.EscapeName(strings.Repeat(short, 301)+".csv"))
	})
}

func TestChangedSeesARewriteButNotATouch(t *testing.T) {
	dir := newDir(t)
	file := storetest.Add(t, dir, "a", "0000")
	path := dir.Locate(file.ID, file.Name)
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	assert.False(t, storetest.Changed(t, dir, file))
	require.NoError(t, os.WriteFile(path, []byte("data"), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	assert.True(t, storetest.Changed(t, dir, file))
}

func stat(t *testing.T, path string) os.FileInfo {
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info
}

func TestOpeningCleansUpAfterTheDeadOnly(t *testing.T) {
	root := t.TempDir()
	dir, err := store.NewDir(root)
	require.NoError(t, err)
	file := storetest.Add(t, dir, "a", "x")
	live, release, err := dir.Lend(t.Context(), file.ID, file.Name)
	require.NoError(t, err)
	defer release()
	dead := filepath.Join(root, "scratch", "dead")
	require.NoError(t, os.Mkdir(dead, 0o700))
	require.NoError(t, os.WriteFile(dead+".lock", nil, 0o600))
	_, err = store.OpenDir(root)
	require.NoError(t, err)
	assert.FileExists(t, live)
	assert.NoDirExists(t, dead)
}

func newMove(t *testing.T, name string) store.Move {
	from := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(from, []byte(name), 0o600))
	return store.Move{File: flow.Delivery{Arrival: flow.Arrival{ID: store.NewID(time.Now()), Name: name}}, From: from}
}

// abandoned returns the files of abandoned batches, and confirms the given ids.
func abandoned(t *testing.T, dir *store.Dir, confirm ...string) (files []flow.Delivery) {
	for batch, err := range dir.Abandoned() {
		require.NoError(t, err)
		files = append(files, batch.Files()...)
		require.NoError(t, batch.Close(confirm))
	}
	return files
}

func TestAnAbandonedBatchHoldsWhatMovedUntilItIsConfirmed(t *testing.T) {
	dir := newDir(t)
	moves := []store.Move{newMove(t, "a"), newMove(t, "b"), newMove(t, "unmoved")}
	marker := newMove(t, "a.done").From
	moves[0].Marker = &store.Marker{Path: []byte(marker), Modified: stat(t, marker).ModTime().UnixNano()}
	batch, err := dir.Begin(moves)
	require.NoError(t, err)
	// The first move stops short of removing its marker.
	target := dir.Locate(moves[0].File.ID, "a")
	require.NoError(t, os.MkdirAll(filepath.Dir(target), 0o700))
	require.NoError(t, os.Rename(moves[0].From, target))
	moved, err := batch.Move(moves[1], stat(t, moves[1].From))
	require.NoError(t, err)
	require.True(t, moved)
	assert.Empty(t, abandoned(t, dir))

	require.NoError(t, batch.Close(nil))
	assert.Equal(t, []flow.Delivery{moves[0].File, moves[1].File}, abandoned(t, dir, moves[0].File.ID))
	assert.Equal(t, []flow.Delivery{moves[1].File}, abandoned(t, dir, moves[1].File.ID))
	assert.Empty(t, abandoned(t, dir))
	assert.NoFileExists(t, marker)
	assert.FileExists(t, moves[2].From)
}

func TestASuccessorOfTheSameNameStaysInTheInbox(t *testing.T) {
	dir := newDir(t)
	move := newMove(t, "a")
	seen := stat(t, move.From)
	require.NoError(t, os.Rename(newMove(t, "next").From, move.From))
	batch, err := dir.Begin([]store.Move{move})
	require.NoError(t, err)
	moved, err := batch.Move(move, seen)
	require.NoError(t, err)
	assert.False(t, moved)
	require.NoError(t, batch.Close(nil))
	assert.FileExists(t, move.From)
	assert.Empty(t, storetest.Files(t, dir))
}
