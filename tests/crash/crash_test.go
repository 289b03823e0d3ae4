// Package crash_test kills the sluice binary, and checks against a ledger outside it that nothing is lost, repeated or out of order.
package crash_test

import (
	"context"
	cryptorand "crypto/rand"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/workflows/queue"
)

var (
	seedFlag  = flag.Uint64("seed", 3, "the seed of the flows, the files and the moments of the kills")
	killsFlag = flag.Int("kills", 20, "how often to kill the process")
	filesFlag = flag.Int("files", 200, "how many files to send")
	// By default it outlasts the timeouts that an earlier kill has set off.
	lingerFlag = flag.Duration("linger", 12*time.Second, "how long a kill that is aimed at a call waits for one")
	dirFlag    = flag.String("dir", "", "an empty folder in which the project is made and kept")
)

func TestMain(m *testing.M) { testcli.Main(m) }

func TestRandomKills(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seedFlag, 0))
	dir := *dirFlag
	if dir == "" {
		dir = t.TempDir()
	}
	s := newSiege(t, dir, random, newPlan(random, *filesFlag, true))
	s.attack(*killsFlag)
	found := s.finish()
	runs, queues := s.continuations()
	calls, repeats := countCalls(found.ledger)
	t.Logf("seed %d: %d kills %v, %d files, %d runs, %d calls and %d repeats; continued as new: runs %d times, the queues %d times",
		*seedFlag, *killsFlag, s.kills, len(found.records), len(found.runs), calls, repeats, runs, queues)
	require.Empty(t, check(s.plan, found))
	require.Positive(t, repeats, "no kill fell in a call")
	require.Positive(t, runs, "no run continued as new")
	require.Positive(t, queues, "the queues did not continue as new")
}

func TestRandomStopsWithoutGraceUndoNothing(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seedFlag, 1))
	s := newSiege(t, t.TempDir(), random, newPlan(random, *filesFlag/2, false))
	for left := *killsFlag / 2; left > 0; left-- {
		up := s.project.Start("up", "--grace", "0s")
		up.AwaitReady()
		s.send(len(s.unsent)/left, 0)
		s.awaitCall()
		time.Sleep(s.upTo(200 * time.Millisecond))
		up.Signal(syscall.SIGTERM)
		up.Expect(0)
	}
	found := s.finish()
	require.Empty(t, check(s.plan, found))
	_, repeats := countCalls(found.ledger)
	require.Positive(t, repeats, "no stop fell in a call")
}

// siege is one project under attack.
type siege struct {
	t       *testing.T
	project *testcli.Project
	random  *rand.Rand
	plan    *plan
	unsent  []*file
	// startup is how long the latest start took.
	startup time.Duration
	// last is the process that finishes the work.
	last  *testcli.Process
	kills map[string]int
}

func newSiege(t *testing.T, dir string, random *rand.Rand, plan *plan) *siege {
	project := testcli.NewIn(t, dir, plan.projectFile())
	project.Write("call.sh", callScript)
	project.Write("ledger", "")
	for _, inbox := range []string{"renamed", "settled"} {
		require.NoError(t, os.Mkdir(project.Path(inbox), 0o755))
	}
	return &siege{t: t, project: project, random: random, plan: plan, unsent: slices.Clone(plan.files), kills: map[string]int{}}
}

func (s *siege) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Float64() * float64(limit))
}

func (s *siege) attack(kills int) {
	for done := 0; done < kills; {
		share := len(s.unsent) / (kills - done)
		up, moment := s.project.Start("up"), "at work"
		switch roll := s.random.IntN(10); {
		case done < 3:
			moment = "first start"
			testcli.Await(s.t, "the data folder", func() bool { return up.Ended() || exists(s.project.Path(".sluice")) })
			time.Sleep(s.upTo(40 * time.Millisecond << done))
		case done == 8 || done%50 == 16:
			moment = "queues continue as new"
			s.work(up, share)
			s.swellQueues()
			time.Sleep(s.upTo(500 * time.Millisecond))
		case roll < 2 && s.startup > 0:
			moment = "start"
			s.send(share, s.upTo(s.startup))
		case roll < 4:
			moment = "shutdown"
			s.work(up, share)
			up.Signal(syscall.SIGTERM)
			time.Sleep(s.upTo(300 * time.Millisecond))
		case roll < 7:
			moment = "in a call"
			s.work(up, share)
			s.awaitCall()
		default:
			s.work(up, share)
		}
		if up.Kill() {
			done++
			s.kills[moment]++
		} else {
			require.Equal(s.t, "shutdown", moment, "it ended by itself:\n%s", up.Stderr())
			up.Expect(0)
		}
		require.NotContains(s.t, up.Stderr(), "panic")
		if done%25 == 0 {
			s.t.Logf("%s: %d kills, %d files to send, %d lines in the ledger", time.Now().Format(time.TimeOnly), done, len(s.unsent), len(s.project.Lines("ledger")))
		}
	}
}

// work lets the process take files for a while. The last comes just before the return, so that some kills fall in intake.
func (s *siege) work(up *testcli.Process, files int) {
	began := time.Now()
	up.AwaitReady()
	s.startup = time.Since(began)
	s.send(files, 300*time.Millisecond+s.upTo(1500*time.Millisecond))
	time.Sleep(s.upTo(20 * time.Millisecond))
}

// awaitCall returns as the next call writes to the ledger, or after a while if none does.
func (s *siege) awaitCall() {
	for size, began := s.ledgerSize(), time.Now(); s.ledgerSize() == size && time.Since(began) < *lingerFlag; {
		time.Sleep(2 * time.Millisecond)
	}
}

func (s *siege) ledgerSize() int64 {
	info, err := os.Stat(s.project.Path("ledger"))
	require.NoError(s.t, err)
	return info.Size()
}

// swellQueues posts messages that mean nothing, until the queues' history is large enough to continue as new.
func (s *siege) swellQueues() {
	temporal := s.project.Client()
	defer temporal.Close()
	noise := make([]byte, 900<<10)
	_, _ = cryptorand.Read(noise) // it never fails
	ctx, cancel := context.WithTimeout(s.t.Context(), testcli.Patience)
	defer cancel()
	id := names.Project("crash").QueueID()
	described, err := temporal.DescribeWorkflowExecution(ctx, id, "")
	require.NoError(s.t, err)
	execution := described.GetWorkflowExecutionInfo()
	for size := int(execution.GetHistorySizeBytes()); size < 8<<20; size += len(noise) {
		err := temporal.SignalWorkflow(ctx, id, execution.GetExecution().GetRunId(), queue.PostSignal, []mapping{{"noise": noise}})
		if history.IsGone(err) {
			return
		}
		require.NoError(s.t, err)
	}
}

// send spreads the next files over a period.
func (s *siege) send(count int, period time.Duration) {
	for range count {
		time.Sleep(period / time.Duration(count))
		// A repeat must not replace its original in the inbox.
		next := slices.IndexFunc(s.unsent, func(f *file) bool { return !exists(s.project.Path(f.inbox, f.name)) })
		if next < 0 {
			return
		}
		f := s.unsent[next]
		if s.unsent = slices.Delete(s.unsent, next, next+1); f.inbox == "renamed" {
			s.project.Write(f.inbox+"/"+f.name, f.content)
		} else {
			require.NoError(s.t, os.WriteFile(s.project.Path(f.inbox, f.name), []byte(f.content), 0o644))
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// finish serves the project until its work is done, or until the ledger has stood still for too long.
func (s *siege) finish() evidence {
	s.last = s.project.Up()
	for size, grew := int64(0), time.Now(); time.Since(grew) < testcli.Patience; time.Sleep(time.Second) {
		s.send(len(s.unsent), 0)
		if now := s.ledgerSize(); now > size {
			size, grew = now, time.Now()
		} else if runs := s.project.Runs(); len(runs) >= len(s.plan.jobs) && !slices.ContainsFunc(runs, testcli.IsLive) && len(s.project.Files()) >= len(s.plan.files) {
			break
		}
	}
	return gather(s.t, s.project)
}

func (s *siege) continuations() (runs, queues int) {
	for execution, err := range history.List(s.t.Context(), s.project.Client(), "ExecutionStatus = 'ContinuedAsNew'") {
		require.NoError(s.t, err)
		if execution.GetType().GetName() == queue.WorkflowType {
			queues++
		} else {
			runs++
		}
	}
	return runs, queues
}

// countCalls returns the number of calls, and how often one began again other than as the retry of a failed first attempt.
func countCalls(ledger []entry) (calls, repeats int) {
	latest := map[string]entry{}
	for _, n := range ledger {
		before, seen := latest[n.key]
		if retry := before.mark == "failed" && before.attempt == 1 && n.attempt == 2; seen && n.mark == "begin" && !retry {
			repeats++
		}
		latest[n.key] = n
	}
	return len(latest), repeats
}
