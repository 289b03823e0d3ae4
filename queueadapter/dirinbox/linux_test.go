//go:build linux

package dirinbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/storetest"
)

func TestAStalledWriterIsWaitedFor(t *testing.T) {
	t.Parallel()
	b := newInbox(t, Config{Settle: 10 * time.Millisecond})
	writer, err := os.Create(b.path("big.csv"))
	require.NoError(t, err)
	_, err = writer.WriteString("half")
	require.NoError(t, err)
	b.Watch(b.source())
	b.send("later", "x")
	assert.Equal(t, []string{"later"}, names(b.Await(1)))
	_, err = writer.WriteString(" and the rest")
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	file := b.Await(2)[1].Arrival
	assert.EqualValues(t, len("half and the rest"), file.Size)
}

func TestHostileNames(t *testing.T) {
	nearAndFar(t, func(t *testing.T, dir string) {
		b := newInbox(t, Config{Dir: dir, Ready: ReadyRename})
		for _, name := range storetest.HostileNames {
			b.send(name, name)
		}
		b.Watch(b.source())
		for _, file := range b.Await(len(storetest.HostileNames)) {
			assert.Equal(t, store.EscapeName(b.Content(file.Arrival)), file.Name)
		}
		assert.Empty(t, b.left())
	})
}

func TestAFileThatRingsNoBellIsFound(t *testing.T) {
	t.Parallel()
	// The bell stays with the first folder when the link moves, so it misses all, as in an overflow.
	first, second, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "in")
	require.NoError(t, os.Symlink(first, link))
	b := newInbox(t, Config{Dir: link, Ready: ReadyRename})
	b.Watch(b.source())
	b.send("heard", "x")
	b.Await(1)
	require.NoError(t, os.Symlink(second, link+".new"))
	require.NoError(t, os.Rename(link+".new", link))
	b.send("unheard", "x")
	assert.Equal(t, []string{"heard", "unheard"}, names(b.Await(2)))
}

// smallDisk mounts a file system of one megabyte.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		t.Skip("cannot mount a small disk:", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestAFullDiskOnlyDelays(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	b := newInbox(t, Config{Dir: filepath.Join(disk, "in"), Ready: ReadyRename})
	require.NoError(t, os.Mkdir(b.config.Dir, 0o700))
	var err error
	b.Store, err = store.OpenDir(filepath.Join(disk, "store"))
	require.NoError(t, err)
	b.send("a", "x")
	require.ErrorIs(t, os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 2<<20), 0o600), syscall.ENOSPC)
	b.Watch(b.source())
	b.AwaitLog("no space left")
	assert.Equal(t, []string{"a"}, b.left())
	require.NoError(t, os.Remove(filepath.Join(disk, "filler")))
	assert.Equal(t, "x", b.Content(b.Await(1)[0].Arrival))
}

func TestAFileThatDoesNotFitBlocksNoOther(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	b := newInbox(t, Config{Ready: ReadyRename})
	var err error
	b.Store, err = store.OpenDir(disk)
	require.NoError(t, err)
	large := strings.Repeat("x", 2<<20)
	b.send("large", large)
	b.Watch(b.source())
	b.AwaitLog("no space left")
	b.send("small", "x")
	assert.Equal(t, []string{"small"}, names(b.Await(1)))
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", syscall.MS_REMOUNT, "size=8m"))
	assert.True(t, b.Content(b.Await(2)[1].Arrival) == large)
	assert.Equal(t, 1, strings.Count(b.Log(), "no space left"), b.Log())
}

func TestAnUnreadableFileBlocksNoOther(t *testing.T) {
	t.Parallel()
	root, err := os.MkdirTemp("", "unreadable")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	b := newInbox(t, Config{Dir: filepath.Join(root, "in"), Ready: ReadyRename})
	c := child{Config: b.config, Store: filepath.Join(root, "store"), Ledger: filepath.Join(root, "ledger")}
	if os.Geteuid() == 0 {
		c.User = 65534 // Root can read anything.
	}
	for _, dir := range []string{root, b.config.Dir, c.Ledger} {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, os.Chmod(dir, 0o777))
	}
	require.NoError(t, os.WriteFile(b.path("locked\x1b"), []byte("x"), 0))
	log, err := os.Create(filepath.Join(root, "log"))
	require.NoError(t, err)
	c.start(t, log)
	require.NoError(t, log.Close())
	for i := 1; i <= 2; i++ {
		b.send(fmt.Sprint(i), "x")
		b.Until("a readable file", func() bool { return len(c.delivered(t)) == i })
	}
	require.NoError(t, os.Chmod(b.path("locked\x1b"), 0o644))
	b.Until("the mended file", func() bool { return len(c.delivered(t)) == 3 })
	output, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(output), "permission denied"), "%s", output)
	assert.NotContains(t, string(output), "\x1b")
}
