package trust_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testcli"
)

var (
	awayFlag  = flag.Duration("away", 15*time.Second, "how long Temporal stays away")
	printFlag = flag.Int64("print", 1e9, "how many bytes the loud command prints")
)

// smallDisk mounts a file system of its own.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=32m"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fill leaves no room on a small disk until empty is called.
func fill(t *testing.T, disk string) (empty func()) {
	require.ErrorIs(t, os.WriteFile(disk+"/filler", make([]byte, 33<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(t, os.Remove(disk+"/filler")) }
}

func TestFullDiskUnderTheDataFolder(t *testing.T) {
	t.Parallel()
	disk, l := smallDisk(t), newLoad(t, t.TempDir())
	require.NoError(t, os.Mkdir(disk+"/data", 0o700))
	require.NoError(t, os.Symlink(disk+"/data", l.Path(".sluice")))

	empty := fill(t, disk)
	require.Regexp(t, "disk is full|no space left", l.Run(1, "up").Stderr())
	empty()

	up := l.Up()
	l.hold()
	empty = fill(t, disk)
	l.sendSeveral("meanwhile")
	l.release()
	up.AwaitLog("disk is full")
	up.AwaitLog("no space left")
	empty()
	l.requireNoLoss()
}

func TestFullDiskUnderEverything(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	l := newLoad(t, disk)
	l.Project = l.With("TMPDIR=" + disk)
	up := l.Up()
	l.hold()
	l.Write("late.csv", "late\n")
	empty := fill(t, disk)
	require.NoError(t, os.Rename(l.Path("late.csv"), l.Path("in/late.csv")))
	l.sent = append(l.sent, "late")
	l.release()
	up.AwaitLog("disk is full")
	up.AwaitLog("no space left")
	empty()
	l.requireNoLoss()
}

func TestFullDiskUnderTheTemporaryFolder(t *testing.T) {
	t.Parallel()
	disk, l := smallDisk(t), newLoad(t, t.TempDir())
	l.Project = l.With("TMPDIR=" + disk)
	up := l.Up()
	empty := fill(t, disk)
	l.sendSeveral("meanwhile")
	up.AwaitLog("no space left")
	empty()
	l.requireNoLoss()
}

func TestReadOnlyDataFolderAtTheStart(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	l := newLoad(t, disk)
	up := l.Up()
	l.hold()
	up.Kill()
	l.release()
	l.sendSeveral("meanwhile")

	testcli.Await(t, "the disk to become read-only", func() bool { return syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, "") == nil })
	refusal := l.Run(1, "up").Stderr()
	require.Contains(t, refusal, l.Path(".sluice"))
	require.Regexp(t, "read-only|must be writable", refusal)

	require.NoError(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, ""))
	l.Up()
	l.requireNoLoss()
}

func TestDataFolderTurnsReadOnly(t *testing.T) {
	t.Parallel()
	// Root writes whatever the modes say.
	l := newLoad(t, openFolder(t))
	l.outside = l.Project
	l.Project = asNobody(t, l.With("LEDGER="+l.Path("ledger")))
	for _, dir := range []string{l.Dir, l.Path("in")} {
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	up := l.Up()
	l.hold()
	setModes(t, l.Path(".sluice"), 0o500)
	l.sendSeveral("meanwhile")
	l.release()
	up.AwaitLog("permission denied")
	setModes(t, l.Path(".sluice"), 0o700)
	l.requireNoLoss()
}

// setModes changes a folder and those in it, while the worker's scratch folders come and go.
func setModes(t *testing.T, dir string, mode fs.FileMode) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, mode)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

func TestInotifyOverflow(t *testing.T) {
	t.Parallel()
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	require.NoError(t, err)
	room, err := strconv.Atoi(strings.TrimSpace(string(setting)))
	require.NoError(t, err)
	if room > 1<<20 {
		t.Skipf("a queue of %d events takes too long to fill", room)
	}
	l := newLoad(t, t.TempDir())
	up := l.Up()
	l.send("before")
	l.requireNoLoss()

	// A second watch, which nobody reads either, shows that the queue does overflow.
	witness, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Close(witness)) }()
	_, err = syscall.InotifyAddWatch(witness, l.Path("in"), syscall.IN_MOVE)
	require.NoError(t, err)

	up.Signal(syscall.SIGSTOP)
	l.Write("in/.0", "")
	for i := range room {
		require.NoError(t, os.Rename(l.Path(fmt.Sprint("in/.", i)), l.Path(fmt.Sprint("in/.", i+1))))
	}
	l.sendSeveral("unannounced")

	// The witness is read first, or the worker's own moves could follow the overflow.
	events := make([]byte, 64*(room+1))
	size, err := syscall.Read(witness, events)
	up.Signal(syscall.SIGCONT)
	require.NoError(t, err)
	require.EqualValues(t, syscall.IN_Q_OVERFLOW, binary.NativeEndian.Uint32(events[size-syscall.SizeofInotifyEvent+4:]))
	l.requireNoLoss()
	l.send("after")
	l.requireNoLoss()
}

func TestTemporalAway(t *testing.T) {
	t.Parallel()
	l := newLoad(t, t.TempDir())
	host := l.Up("--task-queue", "nothing")
	worker := l.Up()
	l.hold()

	host.Signal(syscall.SIGSTOP)
	stopped := time.Now()
	l.sendSeveral("meanwhile")
	worker.AwaitLog("no answer from Temporal")
	t.Logf("the worker said so after %s", time.Since(stopped))
	time.Sleep(*awayFlag - time.Since(stopped))
	l.release()
	host.Signal(syscall.SIGCONT)
	back := time.Now()

	l.requireNoLoss()
	t.Logf("all was done %s after Temporal came back; the worker logged:\n%s", time.Since(back), worker.Stderr())
	worker.Stop()
}

func TestLoudCommandDoesNotGrowTheWorker(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, `
flows:
  loud:
    params: {bytes: null}
    env: {BYTES: "${{ params.bytes }}", TOKEN: '${{ secret("TOKEN") }}'}
    stages:
      - id: print
        run: echo first; head -c "$BYTES" /dev/zero >&2 & head -c "$BYTES" /dev/zero; wait; echo last
`).With("TOKEN=a value that is looked for in all output")
	up := p.Up()
	p.Run(0, "run", "loud", "--param", "bytes=1000")
	before := peakMemory(t, up)

	// At the largest sizes, the run outlasts the patience of a single wait.
	p.Run(0, "run", "loud", "--param", fmt.Sprint("bytes=", *printFlag/2), "--id", "loud", "--detach")
	require.NoError(t, p.Command("run", "loud", "--id", "loud").Run())
	after := peakMemory(t, up)
	t.Logf("%d bytes printed; the worker's peak memory went from %d to %d MiB", *printFlag, before>>20, after>>20)
	require.Less(t, after-before, 100<<20)

	log := p.Run(0, "logs", "loud").Stdout()
	require.Less(t, len(log), 2<<20)
	for _, part := range []string{"first", "bytes left out", "last"} {
		require.True(t, strings.Contains(log, part), part)
	}
}

func peakMemory(t *testing.T, process *testcli.Process) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid()))
	require.NoError(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &bytes)
	require.NoError(t, err)
	return bytes << 10
}
