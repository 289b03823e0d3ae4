package command_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluiceflow/sluice/activities/command"
	"github.com/sluiceflow/sluice/flow"
)

// stubborn starts a child that ignores SIGTERM, as the script itself does.
const stubborn = `trap '' TERM; sleep 600 & echo "$SLUICE_OUTPUT" > output; echo $! > child; wait`

func TestMain(m *testing.M) {
	if dir := os.Getenv("BE_A_WORKER_IN"); dir != "" {
		_, _ = command.Command{Script: stubborn, Dir: dir}.Run(newContext(context.Background(), io.Discard))
		return
	}
	goleak.VerifyTestMain(m)
}

func newContext(ctx context.Context, log io.Writer) *flow.Context {
	params := flow.Data{"p": []byte(`1`), flow.FileKey: []byte(`{"path": "/in/a b.csv"}`)}
	return flow.NewContext(ctx, flow.Info{RunID: "r", Stage: "s", Attempt: 2, Key: "k", Log: log}, params, flow.Data{"d": []byte(`2`)})
}

func run(t *testing.T, c command.Command) (log string, output flow.Data, err error) {
	var buffer bytes.Buffer
	output, err = c.Run(newContext(t.Context(), &buffer))
	return buffer.String(), output, err
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 5*time.Millisecond)
}

func childIn(t *testing.T, dir string) (pid int) {
	eventually(t, func() bool {
		written, _ := os.ReadFile(filepath.Join(dir, "child"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(written)))
		return pid != 0
	})
	return pid
}

func running(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z"))
}

func TestEnvironment(t *testing.T) {
	t.Setenv("TEMPORAL_API_KEY", "credential")
	t.Setenv("SLUICE_SWEEP", "1")
	t.Setenv("PLAIN", "kept")
	log, _, err := run(t, command.Command{Env: []string{"TEMPORAL_ADDRESS=asked"}, Script: `
		echo "$SLUICE_RUN $SLUICE_STAGE $SLUICE_ATTEMPT $SLUICE_KEY $SLUICE_FILE [$TEMPORAL_API_KEY$SLUICE_SWEEP] $PLAIN $TEMPORAL_ADDRESS"
		cat "$SLUICE_CONTEXT"; echo
		ls -ld "${SLUICE_CONTEXT%/*}" | cut -c1-10
		echo "${SLUICE_CONTEXT%/*}"`})
	require.NoError(t, err)
	lines := strings.Split(log, "\n")
	assert.Equal(t, []string{"r s 2 k /in/a b.csv [] kept asked", `{"data":{"d":2},"params":{"p":1}}`, "drwx------"}, lines[:3])
	assert.NoDirExists(t, lines[3])
}

func TestFailures(t *testing.T) {
	for script, want := range map[string]string{
		`echo card declined >&2; exit 1`:      "card declined (exit status 1)",
		`printf 'one\ntwo\n\n' >&2; exit 2`:   "two (exit status 2)\none\ntwo",
		`false; echo not reached >&2; exit 0`: "exit status 1",
		`kill -9 $$`:                          "signal: killed",
	} {
		_, _, err := run(t, command.Command{Script: script})
		require.EqualError(t, err, want)
		assert.Equal(t, "ExitError", flow.NewFailure(err).Type)
	}
	_, _, err := run(t, command.Command{Args: []string{"./absent"}})
	assert.ErrorContains(t, err, "./absent")
	_, _, err = run(t, command.Command{Args: []string{"echo", strings.Repeat("x", 4<<20)}})
	assert.ErrorContains(t, err, "SLUICE_CONTEXT")
}

func TestOutput(t *testing.T) {
	for _, written := range []string{`{"a": "é"}`, `\357\273\277{"a": "é"}\r\n`, `{"a": 1}\n{"a": "é"}`, `\377\376{\0"\0a\0"\0:\0"\0\351\0"\0}\0`} {
		_, output, err := run(t, command.Command{Script: `printf '` + written + `' > "$SLUICE_OUTPUT"`})
		require.NoError(t, err, written)
		assert.Equal(t, flow.Data{"a": json.RawMessage(`"é"`)}, output)
	}
	for script, want := range map[string]string{
		`printf '{\n "a": 0301}' >`:    "line 2, column 8",
		`printf '{"a": 2027-03-01}' >`: "double quotes",
		`printf '{"a": ' >`:            "unexpected end",
		`printf '{"a": NaN}' >`:        "no NaN",
		`printf '{"a": 1,}' >`:         "comma",
		`printf '[1]' >`:               "must be a JSON object",
		`printf '{"a": "\351"}' >`:     "not UTF-8",
		`head -c 1048577 /dev/zero >`:  "over the limit",
		`rm "$SLUICE_OUTPUT"; mkfifo`:  "not a regular file",
	} {
		_, _, err := run(t, command.Command{Script: script + ` "$SLUICE_OUTPUT"`})
		assert.ErrorContains(t, err, want)
	}
}

func TestStoppingEndsTheWholeGroup(t *testing.T) {
	for script, wantLog := range map[string]string{
		stubborn: "",
		`trap 'echo tidied; exit 0' TERM; sleep 600 & echo $! > child; wait`: "tidied\n",
	} {
		dir, done := t.TempDir(), make(chan error)
		ctx, cancel := context.WithCancel(t.Context())
		var log bytes.Buffer
		call := command.Command{Script: script, Dir: dir}
		if wantLog == "" {
			call.Grace = 50 * time.Millisecond
		}
		go func() {
			_, err := call.Run(newContext(ctx, &log))
			done <- err
		}()
		child := childIn(t, dir)
		group, err := syscall.Getpgid(child)
		require.NoError(t, err)
		assert.NotEqual(t, syscall.Getpgrp(), group, "the terminal's signals go to the worker's group")
		cancel()
		assert.ErrorIs(t, <-done, context.Canceled)
		assert.False(t, running(child))
		assert.Equal(t, wantLog, log.String())
	}
}

func TestBackgroundChildrenDoNotHoldTheStage(t *testing.T) {
	dir := t.TempDir()
	log, _, err := run(t, command.Command{Script: `sleep 600 & echo $! > child; echo done`, Dir: dir})
	require.NoError(t, err)
	assert.Equal(t, "done\n", log)
	assert.False(t, running(childIn(t, dir)))

	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("there is no setsid to leave the group with")
	}
	dir = t.TempDir()
	log, _, err = run(t, command.Command{Script: `setsid sh -c 'echo $$ > child; exec sleep 600' & until [ -s child ]; do sleep 0.01; done; echo done`, Dir: dir})
	require.NoError(t, err)
	assert.Equal(t, "done\n", log)
	assert.NoError(t, syscall.Kill(childIn(t, dir), syscall.SIGKILL))
}

func TestNothingOutlivesAKilledWorker(t *testing.T) {
	dir := t.TempDir()
	worker := exec.Command(os.Args[0])
	worker.Env = append(os.Environ(), "BE_A_WORKER_IN="+dir)
	worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, worker.Start())
	child := childIn(t, dir)
	written, err := os.ReadFile(filepath.Join(dir, "output"))
	require.NoError(t, err)
	temp := filepath.Dir(string(written))
	require.DirExists(t, temp)

	require.NoError(t, syscall.Kill(-worker.Process.Pid, syscall.SIGKILL))
	require.Error(t, worker.Wait())
	eventually(t, func() bool {
		_, err := os.Stat(temp)
		return !running(child) && os.IsNotExist(err)
	})
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestMuchOutputIsPassedOnAndNotKept(t *testing.T) {
	var before, after runtime.MemStats
	var logged counter
	runtime.ReadMemStats(&before)
	_, err := command.Command{Script: `head -c 200000000 /dev/zero; head -c 50000000 /dev/zero >&2; exit 1`}.Run(newContext(t.Context(), &logged))
	runtime.ReadMemStats(&after)
	require.Error(t, err)
	assert.Less(t, len(err.Error()), flow.MaxErrorMessage)
	assert.EqualValues(t, 250_000_000, logged)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10<<20))
}

func BenchmarkRun(b *testing.B) {
	for b.Loop() {
		_, err := command.Command{Script: "true"}.Run(newContext(b.Context(), io.Discard))
		require.NoError(b, err)
	}
}
