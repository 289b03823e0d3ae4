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
	"go.uber.org/goleak"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/adaptertest"
	"github.com/sluiceflow/sluice/store/storetest"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		runChild(job)
	}
	goleak.VerifyTestMain(m)
}

// inbox is a folder, with a queue behind it.
type inbox struct {
	*adaptertest.Queue
	t      testing.TB
	config Config
}

func newInbox(t testing.TB, config Config) *inbox {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	return &inbox{Queue: adaptertest.NewQueue(t), t: t, config: config}
}

// distantDir returns a folder on another file system than the store's.
func distantDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "inbox")
	if err != nil {
		t.Skip("no second file system:", err)
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	probe := filepath.Join(dir, "probe")
	require.NoError(t, os.WriteFile(probe, nil, 0o600))
	if os.Rename(probe, filepath.Join(t.TempDir(), "probe")) == nil {
		t.Skip("no second file system")
	}
	require.NoError(t, os.Remove(probe))
	return dir
}

// nearAndFar runs a test with the inbox on the store's file system, and on another.
func nearAndFar(t *testing.T, test func(t *testing.T, dir string)) {
	t.Parallel()
	t.Run("near", func(t *testing.T) { test(t, t.TempDir()) })
	t.Run("far", func(t *testing.T) { test(t, distantDir(t)) })
}

func (b *inbox) source() *Source {
	source, err := New(b.config)
	require.NoError(b.t, err)
	return source
}

func (b *inbox) path(name string) string { return filepath.Join(b.config.Dir, name) }

func (b *inbox) send(name, content string) {
	require.NoError(b.t, os.WriteFile(b.path(".upload"), []byte(content), 0o644))
	require.NoError(b.t, os.Rename(b.path(".upload"), b.path(name)))
}

// left returns the names in the inbox, but for the spool.
func (b *inbox) left() (names []string) {
	entries, err := os.ReadDir(b.config.Dir)
	require.NoError(b.t, err)
	for _, entry := range entries {
		if entry.Name() != spoolName {
			names = append(names, entry.Name())
		}
	}
	return names
}

func names(deliveries []flow.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, d.Name)
	}
	return all
}

func TestSuite(t *testing.T) {
	for name, newConfig := range map[string]func(*testing.T) Config{
		"settle": func(*testing.T) Config { return Config{Settle: 50 * time.Millisecond} },
		"marker": func(*testing.T) Config { return Config{Ready: ReadyMarker} },
		"far":    func(t *testing.T) Config { return Config{Ready: ReadyRename, Dir: distantDir(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			adaptertest.Run(t, func(t *testing.T) adaptertest.Place {
				b := newInbox(t, newConfig(t))
				return adaptertest.Place{
					Source: func() queueadapter.Source { return b.source() },
					Send: func(name, content string) {
						if b.send(name, content); b.config.Ready == ReadyMarker {
							b.send(name+".done", "")
						}
					},
					Left: func() int { return len(b.left()) },
					Break: func() func() {
						require.NoError(t, os.Rename(b.config.Dir, b.config.Dir+".away"))
						return func() { require.NoError(t, os.Rename(b.config.Dir+".away", b.config.Dir)) }
					},
				}
			})
		})
	}
}

func TestNewRefusesBadSettings(t *testing.T) {
	for want, config := range map[string]Config{
		"dir": {}, "ready": {Dir: "in", Ready: "soon"}, "settle": {Dir: "in", Settle: -1},
		"marker": {Dir: "in", Marker: "done"}, "adds something": {Dir: "in", Marker: "{name}"},
	} {
		_, err := New(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyFinishedRegularFilesAreTaken(t *testing.T) {
	t.Parallel()
	b := newInbox(t, Config{Ready: ReadyRename})
	for _, name := range []string{".hidden", "a.zip.part", "b.TMP"} {
		b.send(name, "x")
	}
	require.NoError(t, os.Symlink(b.path(".hidden"), b.path("link")))
	require.NoError(t, syscall.Mkfifo(b.path("pipe"), 0o600))
	require.NoError(t, os.Mkdir(b.path("folder"), 0o700))
	stop := b.Watch(b.source())
	// This is how OpenSSH's SFTP server renames.
	require.NoError(t, os.Link(b.path("a.zip.part"), b.path("a.zip")))
	require.NoError(t, os.Remove(b.path("a.zip.part")))
	file := b.Await(1)[0]
	stop()
	assert.Equal(t, []string{"a.zip"}, names(b.Accepted()))
	assert.Equal(t, []string{".hidden", "b.TMP", "folder", "link", "pipe"}, b.left())
	assert.False(t, storetest.Changed(t, b.Store, file.Arrival))
	assert.Empty(t, b.Log())
}

func TestMarkers(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"a.v1.csv a.v2.csv a.v1.csv.done", "a.v1.csv.done a.v2.csv a.v1.csv", "a.v2.csv a.v1.csv A.V1.CSV.DONE"} {
		b := newInbox(t, Config{Ready: ReadyMarker, Settle: 20 * time.Millisecond})
		stop := b.Watch(b.source())
		for name := range strings.FieldsSeq(order) {
			b.send(name, name)
		}
		b.Await(1)
		stop()
		assert.Equal(t, []string{"a.v1.csv"}, names(b.Accepted()))
		assert.Equal(t, []string{"a.v2.csv"}, b.left())
	}
}

func TestSettlingGoesByOurClockAndStartsOverOnAnyChange(t *testing.T) {
	b := newInbox(t, Config{Settle: time.Hour})
	w := &watcher{taker: &taker{Source: b.source(), in: b.Intake()}}
	readyAfter := func(elapsed time.Duration) int {
		for _, seen := range w.known {
			seen.since = seen.since.Add(-elapsed)
		}
		ready, _ := w.survey(t.Context())
		return len(ready)
	}
	yesterday := time.Now().Add(-24 * time.Hour)
	for _, content := range []string{"one", "one two"} {
		require.NoError(t, os.WriteFile(b.path("big.csv"), []byte(content), 0o600))
		require.NoError(t, os.Chtimes(b.path("big.csv"), yesterday, yesterday))
		assert.Zero(t, readyAfter(40*time.Minute))
		assert.Zero(t, readyAfter(40*time.Minute))
	}
	assert.Equal(t, 1, readyAfter(40*time.Minute))
}

func TestAWriterThatGoesOnUnseenLosesNoByte(t *testing.T) {
	nearAndFar(t, func(t *testing.T, dir string) {
		b := newInbox(t, Config{Dir: dir, Settle: 20 * time.Millisecond})
		writer, err := os.Create(b.path("big.csv"))
		require.NoError(t, err)
		_, err = writer.WriteString("half")
		require.NoError(t, err)
		source := b.source()
		source.writers = func(*os.File) writerState { return writerUnknown }
		b.Watch(source)
		file := b.Await(1)[0].Arrival
		assert.False(t, storetest.Changed(t, b.Store, file))

		_, err = writer.WriteString(" and the rest")
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		assert.True(t, storetest.Changed(t, b.Store, file))
		b.Until("every byte in the store", func() bool { return b.Content(file) == "half and the rest" })
		assert.True(t, storetest.Changed(t, b.Store, file))
	})
}

func TestAnOriginalIsDroppedWhenQuietButNeverBeforeItsDelivery(t *testing.T) {
	t.Parallel()
	b := newInbox(t, Config{Dir: distantDir(t), Ready: ReadyRename})
	source := b.source()
	source.writers, source.keepOriginal = func(*os.File) writerState { return writerUnknown }, 0
	b.send("a", "x")
	b.SetDown(true)
	b.Watch(source)
	b.Until("a try", func() bool { return len(b.Refused()) > 0 })
	other := &taker{Source: source, in: b.Intake()}
	_, _, err := other.tendSpool(t.Context(), nil)
	require.NoError(t, err)
	spool, err := other.openSpool(false)
	require.NoError(t, err)
	assert.Len(t, storetest.Files(t, spool), 1)

	b.SetDown(false)
	b.Until("an empty spool", func() bool { return len(storetest.Files(t, spool)) == 0 })
	assert.Equal(t, "x", b.Content(b.Await(1)[0].Arrival))
}

func TestASpoolThatIsALinkIsRefused(t *testing.T) {
	t.Parallel()
	b := newInbox(t, Config{Dir: distantDir(t), Ready: ReadyRename})
	require.NoError(t, os.Symlink(t.TempDir(), b.path(spoolName)))
	b.send("a", "x")
	_, err := b.source().Scan(t.Context(), b.Intake())
	assert.ErrorContains(t, err, "not a folder")
	assert.FileExists(t, b.path("a"))
}

func TestOnlyAScanFindsFilesWhenNotificationsAreDiscarded(t *testing.T) {
	t.Parallel()
	b := newInbox(t, Config{Ready: ReadyRename, DiscardNotifications: true})
	source := b.source()
	b.Watch(source)
	for i := range 500 {
		b.send(fmt.Sprint(i), "x")
	}
	taken, err := source.Scan(t.Context(), b.Intake())
	require.NoError(t, err)
	assert.Len(t, taken, 500)
	assert.Len(t, b.Accepted(), 500)
}

func TestALargeFileHoldsUpNoOther(t *testing.T) {
	nearAndFar(t, func(t *testing.T, dir string) {
		b := newInbox(t, Config{Dir: dir, Ready: ReadyRename})
		b.send("endless", "")
		require.NoError(t, os.Truncate(b.path("endless"), 1<<40))
		b.send("small", "x")
		stop := b.Watch(b.source())
		assert.Equal(t, []string{"small"}, names(b.Await(1)))
		stop()
		assert.Empty(t, b.left())
	})
}
