package flowtest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
	"github.com/sluiceflow/sluice/starter"
)

func stage(id string) *flow.Node {
	nothing := func(*flow.Context) error { return nil }
	return flow.Func(id, nothing).OnCancel(nothing)
}

func saga() *flow.Node {
	return flow.New("saga", stage("a"), flow.New("inner", stage("a"), stage("b")), stage("c"))
}

func TestStagesAreListedInOrder(t *testing.T) {
	run := flowtest.New(t, saga()).Run("saga", nil)
	require.NoError(t, run.Err())
	require.Equal(t, []string{"a", "inner/a", "inner/b", "c"}, run.Executed)
	require.Empty(t, run.Undone)
}

func TestFailTakesAnIDOrAPath(t *testing.T) {
	cause := errors.New("broken")
	for name, undone := range map[string][]string{"c": {"inner/b", "inner/a", "a"}, "b": {"inner/a", "a"}, "inner/a": {"a"}} {
		run := flowtest.New(t, saga()).Fail(name, cause).Run("saga", nil)
		require.ErrorIs(t, run.Err(), flow.ErrCancelled)
		require.ErrorIs(t, run.Err(), cause)
		require.Equal(t, undone, run.Undone)
	}
}

func TestFailUndo(t *testing.T) {
	run := flowtest.New(t, saga()).Fail("c", errors.New("broken")).FailUndo("b", errors.New("stuck")).Run("saga", nil)
	require.Equal(t, flow.CancellationFailed, run.Status)
	require.Equal(t, "stuck", run.Stage("b").Error)
	require.Equal(t, []string{"inner/b", "inner/a", "a"}, run.Undone)
}

func TestTimeIsSkipped(t *testing.T) {
	run := flowtest.New(t, flow.New("slow", flow.WaitFor("month", 30*24*time.Hour))).Run("slow", nil)
	require.Equal(t, flow.Success, run.Status)
	require.Equal(t, 30*24*time.Hour, run.Elapsed.Round(time.Minute))
}

func TestCancelUndoesAWaitingRun(t *testing.T) {
	run := flowtest.New(t, flow.New("f", stage("a"), flow.WaitEvent("go", "go"), stage("b"))).Cancel(time.Hour).Run("f", nil)
	require.Equal(t, flow.Cancelled, run.Status)
	require.Equal(t, []string{"a"}, run.Undone)
	require.Equal(t, flow.Skipped, run.Stage("b").Status)
}

func TestEventsComeBeforeOrAfterTheWaitAndCountOnce(t *testing.T) {
	run := flowtest.New(t, flow.New("poll", flow.WaitEvent("votes", "vote").Count(2))).
		Send(0, starter.Event{Name: "vote", ID: "1"}).
		Send(time.Hour, starter.Event{Name: "vote", ID: "1"}).
		Send(2*time.Hour, starter.Event{Name: "vote", ID: "2"}).
		Run("poll", nil)
	require.Equal(t, flow.Success, run.Status)
	require.Equal(t, 2*time.Hour, run.Elapsed.Round(time.Minute))
}

func TestProjectFileGetsItsFileAndRunsItsCommands(t *testing.T) {
	dir := t.TempDir()
	project := filepath.Join(dir, "sluice.yaml")
	require.NoError(t, os.WriteFile(project, []byte(`
inboxes: {in: {dir: in}}
flows:
  load:
    on: {file: "{name}.csv"}
    stages:
      - {id: copy, run: [cp, "${{ file.path }}", "${{ params.name }}.copy"]}
      - {id: upload, run: exit 1}
`), 0o600))

	run := flowtest.Load(t, project).
		DeliverFile(0, "a.csv", "1,2\n").DeliverFile(0, "stray.txt", "?").
		Replace("upload", func(ctx *flow.Context) error { return ctx.Set("uploaded", true) }).
		Run("load", nil)

	require.NoError(t, run.Err())
	require.JSONEq(t, "true", string(run.Data["uploaded"]))
	copied, err := os.ReadFile(filepath.Join(dir, "a.copy"))
	require.NoError(t, err)
	require.Equal(t, "1,2\n", string(copied))
	var records []string
	for _, record := range run.Records {
		records = append(records, fmt.Sprintf("%s %s %s", record.Name, record.State, record.Reason))
	}
	require.ElementsMatch(t, []string{"a.csv consumed ", "stray.txt error unexpected"}, records)
}

// spy records the complaint that would fail a test.
type spy struct {
	testing.TB
	complaint string
}

func (s *spy) Errorf(format string, args ...any) { s.complaint = fmt.Sprintf(format, args...) }

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func TestMistakesFailTheTest(t *testing.T) {
	for complaint, misuse := range map[string]func(testing.TB){
		`no stage "d"`:           func(t testing.TB) { flowtest.New(t, saga()).Fail("d", errors.New("x")).Run("saga", nil) },
		`no stage "inner"`:       func(t testing.TB) { flowtest.New(t, saga()).Fail("inner", errors.New("x")).Run("saga", nil) },
		`no stage "outer/b"`:     func(t testing.TB) { flowtest.New(t, saga()).Fail("outer/b", errors.New("x")).Run("saga", nil) },
		`did you mean "saga"`:    func(t testing.TB) { flowtest.New(t, saga()).Run("sage", nil) },
		"two stages have the id": func(t testing.TB) { flowtest.New(t, flow.New("f", stage("a"), stage("a"))) },
		"never delivered":        func(t testing.TB) { flowtest.New(t, flow.New("f", flow.WaitEvent("e", "e"))).Run("f", nil) },
	} {
		t.Run(complaint, func(t *testing.T) {
			watched, done := &spy{TB: t}, make(chan struct{})
			go func() {
				defer close(done)
				misuse(watched)
			}()
			<-done
			require.Contains(t, watched.complaint, complaint)
		})
	}
}
