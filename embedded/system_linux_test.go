package embedded

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/internal/testproc"
)

const nobody = 65534

// reachableDir returns a new folder whose parents every user may enter.
func reachableDir(t *testing.T) string {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second user")
	}
	dir, err := os.MkdirTemp("/tmp", "sluice-embedded-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

func asNobody(cmd *exec.Cmd) (string, error) {
	cmd.Path = "/proc/self/exe" // the test binary's folder is closed to other users
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestAnotherUserGetsNowhere(t *testing.T) {
	dir := reachableDir(t)
	host := spawn(t, dir)
	host.expect(t, "ready")
	// An answer about a schedule shows that the last service is up too.
	schedule, err := connect(t, open(t, Config{Dir: dir}).ClientOptions()).ScheduleClient().Create(deadline(t), client.ScheduleOptions{
		ID: "never", Action: &client.ScheduleWorkflowAction{Workflow: "greet", TaskQueue: queue},
	})
	require.NoError(t, err)
	_, err = schedule.Describe(deadline(t))
	require.NoError(t, err)

	addresses := testproc.Listeners(t, host.Process.Pid)
	require.Len(t, addresses, 2, "the frontend and the Web UI")
	output, err := asNobody(command(t, "stranger", append([]string{dir}, addresses...)...))
	require.NoError(t, err, output)

	require.NoError(t, host.stdin.Close())
	require.NoError(t, host.Wait())
	require.Empty(t, host.stderr.String())
}

func TestFolderOfOthersIsRefused(t *testing.T) {
	dir := reachableDir(t)
	require.NoError(t, os.Chmod(dir, 0o777|os.ModeSticky))
	_, err := Open(deadline(t), Config{Dir: dir})
	require.ErrorContains(t, err, "shared between users")
	require.NoError(t, os.Chown(dir, nobody, nobody))
	_, err = Open(deadline(t), Config{Dir: dir})
	require.ErrorContains(t, err, "belongs to user 65534")
}

func TestReadOnlyFolder(t *testing.T) {
	for _, part := range []string{"", "server/state.db", "server/visibility.db"} {
		dir := reachableDir(t)
		require.NoError(t, os.Chown(dir, nobody, nobody))
		output, err := asNobody(command(t, "host", dir))
		require.NoError(t, err, output)
		require.NoError(t, exec.Command("chmod", "-R", "a-w", filepath.Join(dir, part)).Run())

		output, err = asNobody(command(t, "host", dir))
		require.Error(t, err, part)
		require.Contains(t, output, "open data folder "+dir)
		require.Contains(t, output, "must be writable")
	}
}

func TestFullDisk(t *testing.T) {
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	fill := func() { require.ErrorIs(t, os.WriteFile(filler, make([]byte, 17<<20), 0o600), syscall.ENOSPC) }
	var logged syncBuffer
	cfg := Config{Dir: filepath.Join(disk, "data"), Logger: slog.New(slog.NewTextHandler(&logged, nil))}

	fill()
	_, err := Open(deadline(t), cfg)
	require.ErrorContains(t, err, "the disk is full")
	require.NoError(t, os.Remove(filler))

	c := connect(t, open(t, cfg).ClientOptions())
	work(t, c)
	run := start(t, c, "across", greet, 500*time.Millisecond)
	fill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, greet, noPause)
	require.Error(t, err)
	require.Eventually(t, func() bool { return strings.Contains(logged.String(), "disk is full") }, patience, tick)

	require.NoError(t, os.Remove(filler))
	requireGreeting(t, run)
	requireCount(t, c, "WorkflowId = 'across' AND ExecutionStatus = 'Completed'", 1)
	require.Contains(t, logged.String(), "takes writes again")
}
