package embedded

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

func TestStartAndActivitiesAreEager(t *testing.T) {
	options := open(t, Config{Dir: t.TempDir()}).ClientOptions()
	var eagerStarts, eagerActivities atomic.Int32
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoker(ctx, method, request, reply, conn, options...)
		switch reply := reply.(type) {
		case *workflowservice.StartWorkflowExecutionResponse:
			if reply.EagerWorkflowTask != nil {
				eagerStarts.Add(1)
			}
		case *workflowservice.RespondWorkflowTaskCompletedResponse:
			eagerActivities.Add(int32(len(reply.ActivityTasks)))
		}
		return err
	}
	options.ConnectionOptions.DialOptions = append([]grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}, options.ConnectionOptions.DialOptions...)
	c := connect(t, options)
	work(t, c)

	for range 3 {
		run, err := c.ExecuteWorkflow(deadline(t), client.StartWorkflowOptions{TaskQueue: queue, EnableEagerStart: true}, greet, noPause)
		require.NoError(t, err)
		requireGreeting(t, run)
	}
	require.EqualValues(t, 3, eagerStarts.Load())
	require.EqualValues(t, 3, eagerActivities.Load())
}

func TestStockLimitsHoldInsideTheProcess(t *testing.T) {
	c := connect(t, open(t, Config{Dir: t.TempDir()}).ClientOptions())
	start(t, c, "small", greet, noPause)
	for size, message := range map[int]string{3 << 20: "size exceeds limit", 5 << 20: "larger than max"} {
		_, err := c.WorkflowService().StartWorkflowExecution(deadline(t), &workflowservice.StartWorkflowExecutionRequest{
			Namespace: "default", WorkflowId: "large", WorkflowType: &commonpb.WorkflowType{Name: "greet"}, TaskQueue: &taskqueuepb.TaskQueue{Name: queue},
			Input: &commonpb.Payloads{Payloads: []*commonpb.Payload{{Data: make([]byte, size)}}},
		})
		require.ErrorContains(t, err, message)
	}
}

func TestScheduleStartsRuns(t *testing.T) {
	c := connect(t, open(t, Config{Dir: t.TempDir()}).ClientOptions())
	work(t, c)
	schedule, err := c.ScheduleClient().Create(deadline(t), client.ScheduleOptions{
		ID:     "often",
		Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: time.Second}}},
		Action: &client.ScheduleWorkflowAction{Workflow: greet, Args: []any{noPause}, TaskQueue: queue},
	})
	require.NoError(t, err)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		description, err := schedule.Describe(context.Background())
		require.NoError(t, err)
		require.GreaterOrEqual(t, description.Info.NumActions, 2)
		listed, err := c.ScheduleClient().List(context.Background(), client.ScheduleListOptions{})
		require.NoError(t, err)
		require.True(t, listed.HasNext())
		done, err := c.CountWorkflow(context.Background(), &workflowservice.CountWorkflowExecutionsRequest{
			Query: "TemporalScheduledById = 'often' AND ExecutionStatus = 'Completed'",
		})
		require.NoError(t, err)
		require.Positive(t, done.Count)
	}, patience, 10*tick)
	require.NoError(t, schedule.Delete(deadline(t)))
}

func requireCount(t *testing.T, c client.Client, query string, want int) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		listed, err := c.ListWorkflow(context.Background(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		require.NoError(t, err)
		require.Len(t, listed.Executions, want)
	}, patience, 5*tick, query)
}

func TestSearch(t *testing.T) {
	s := open(t, Config{Dir: t.TempDir(), SearchAttributes: []string{"Project"}})
	c := connect(t, s.ClientOptions())
	work(t, c)
	for _, project := range []string{"orders", "it's"} {
		run, err := c.ExecuteWorkflow(deadline(t), client.StartWorkflowOptions{
			TaskQueue:             queue,
			TypedSearchAttributes: temporal.NewSearchAttributes(temporal.NewSearchAttributeKeyKeyword("Project").ValueSet(project)),
		}, greet, noPause)
		require.NoError(t, err)
		requireGreeting(t, run)
	}
	start(t, c, "open", waitForGo)

	for query, want := range map[string]int{
		"ExecutionStatus = 'Completed' AND TaskQueue = 'test'":       2,
		"ExecutionStatus = 'Running' AND WorkflowType = 'waitForGo'": 1,
		"Project = 'orders'":                                            1,
		`Project = "it's"`:                                              1,
		"StartTime > '2020-01-01T00:00:00Z'":                            3,
		"StartTime < '2020-01-01T00:00:00Z'":                            0,
		"BuildIds = 'unversioned' AND WorkflowType = 'greet'":           2,
		"BuildIds IN ('a', 'unversioned') AND WorkflowType = 'greet'":   2,
		`BuildIds IN ("it's", 'version')`:                               0,
		"BuildIds NOT IN ('unversioned') AND WorkflowType = 'greet'":    0,
		"TemporalReportedProblems != 'x' AND WorkflowType != 'nothing'": 3,
	} {
		requireCount(t, c, query, want)
	}

	var paged int
	request := &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := c.ListWorkflow(deadline(t), request)
		require.NoError(t, err)
		paged += len(page.Executions)
		request.NextPageToken = page.NextPageToken
	}
	require.Equal(t, 3, paged)
}

func TestSettingsFollowTheHost(t *testing.T) {
	dir := t.TempDir()
	describe := func(cfg Config) (time.Duration, map[string]string) {
		s := open(t, cfg)
		defer func() { require.NoError(t, s.Close()) }()
		namespace, err := connect(t, s.ClientOptions()).WorkflowService().DescribeNamespace(deadline(t), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
		require.NoError(t, err)
		return namespace.Config.WorkflowExecutionRetentionTtl.AsDuration(), namespace.Config.CustomSearchAttributeAliases
	}
	retention, _ := describe(Config{Dir: dir, SearchAttributes: []string{"A"}})
	require.Equal(t, 30*24*time.Hour, retention)
	retention, attributes := describe(Config{Dir: dir, Retention: 48 * time.Hour, SearchAttributes: []string{"B", "A"}})
	require.Equal(t, 48*time.Hour, retention)
	require.Equal(t, map[string]string{"Keyword01": "A", "Keyword02": "B"}, attributes)

	_, err := Open(deadline(t), Config{Dir: dir, Retention: time.Minute})
	require.ErrorContains(t, err, "less than an hour")
	_, err = Open(deadline(t), Config{Dir: dir, SearchAttributes: strings.Split("ABCDEFGHIJK", "")})
	require.ErrorContains(t, err, `"K": all 10 keyword attributes are in use`)
	require.True(t, open(t, Config{Dir: dir}).Hosting(), "a failed start gives the lock back")
}

func TestOneOfManyHosts(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	servers := make([]*Server, 8)
	var opening errgroup.Group
	for i := range servers {
		opening.Go(func() (err error) {
			servers[i], err = Open(t.Context(), Config{Dir: dirs[i%2], UI: true})
			return err
		})
	}
	require.NoError(t, opening.Wait())
	hosts := map[string]int{}
	for i, s := range servers {
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		start(t, connect(t, s.ClientOptions()), fmt.Sprint(i), waitForGo)
		if s.Hosting() {
			hosts[dirs[i%2]]++
		}
	}
	require.Equal(t, map[string]int{dirs[0]: 1, dirs[1]: 1}, hosts)
	requireCount(t, connect(t, servers[0].ClientOptions()), "", 4)
}

func TestHandOverOnClose(t *testing.T) {
	dir := t.TempDir()
	first := spawn(t, dir)
	first.expect(t, "ready")
	second, third := open(t, Config{Dir: dir}), open(t, Config{Dir: dir})
	require.False(t, second.Hosting() || third.Hosting())
	work(t, connect(t, second.ClientOptions()))
	c := connect(t, third.ClientOptions())
	requireGreeting(t, start(t, c, "before", greet, noPause))
	run := start(t, c, "across", waitForGo)

	require.NoError(t, first.stdin.Close())
	require.NoError(t, first.Wait())
	require.Empty(t, first.stderr.String(), "a host prints nothing")

	require.NoError(t, c.SignalWorkflow(deadline(t), "across", "", "go", nil))
	requireGreeting(t, run)
	require.NotEqual(t, second.Hosting(), third.Hosting())
}

func TestKilledHostLeavesNothingUndone(t *testing.T) {
	dir := t.TempDir()
	first := spawn(t, dir)
	first.expect(t, "ready")
	s := open(t, Config{Dir: dir})
	c := connect(t, s.ClientOptions())
	w := work(t, c)
	sleeping := start(t, c, "timer", greet, time.Second)
	requireGreeting(t, start(t, c, "closed", greet, noPause))
	w.Stop()
	queued := start(t, c, "task", greet, noPause)
	require.NoError(t, c.TerminateWorkflow(deadline(t), start(t, c, "terminated", waitForGo).GetID(), "", ""))

	first.kill()
	work(t, c)
	requireGreeting(t, sleeping)
	requireGreeting(t, queued)
	require.True(t, s.Hosting())
	requireCount(t, c, "ExecutionStatus != 'Running'", 4)
}

func TestFirstListAfterAKillIsUpToDate(t *testing.T) {
	dir := t.TempDir()
	p := spawn(t, dir)
	p.expect(t, "ready")
	joined := open(t, Config{Dir: dir})
	c := connect(t, joined.ClientOptions())
	joined.end() // no taking over
	// While another connection holds the file, the host cannot write to the list.
	list, err := sql.Open("sqlite", filepath.Join(folder(dir).serverDir(), "visibility.db"))
	require.NoError(t, err)
	_, err = list.Exec("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE")
	require.NoError(t, err)
	const runs = 20
	for i := range runs {
		require.NoError(t, c.TerminateWorkflow(deadline(t), start(t, c, fmt.Sprint(i), waitForGo).GetID(), "", ""))
	}
	p.kill()
	require.NoError(t, list.Close())

	closed, err := connect(t, open(t, Config{Dir: dir}).ClientOptions()).CountWorkflow(deadline(t),
		&workflowservice.CountWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Terminated'"})
	require.NoError(t, err)
	require.EqualValues(t, runs, closed.Count)
}

func TestKillDuringFirstStart(t *testing.T) {
	for delay := time.Duration(0); delay < 60*time.Millisecond; delay += 4 * time.Millisecond {
		dir := t.TempDir()
		p := spawn(t, dir)
		time.Sleep(delay)
		p.kill()

		s := open(t, Config{Dir: dir})
		c := connect(t, s.ClientOptions())
		w := work(t, c)
		requireGreeting(t, start(t, c, "after", greet, noPause))
		w.Stop()
		require.NoError(t, s.Close())
	}
}

func TestCopyOfAFolderIsAServerOfItsOwn(t *testing.T) {
	original, copied := t.TempDir(), filepath.Join(t.TempDir(), "a copy? #1 100%")
	s := open(t, Config{Dir: original})
	start(t, connect(t, s.ClientOptions()), "waiting", waitForGo)
	require.NoError(t, s.Close())
	require.NoError(t, os.CopyFS(copied, os.DirFS(original)))

	// The copy's last address leads to a host with the same key, as when a port is used again.
	stale, err := folder(copied).readAddress()
	require.NoError(t, err)
	other := open(t, Config{Dir: original})
	require.NoError(t, os.WriteFile(folder(copied).addressFile(), fmt.Appendf(nil, `{"host_port": %q, "name": %q}`, other.hostPort(), stale.Name), 0o600))
	_, err = folder(copied).dialHost(deadline(t))
	require.ErrorContains(t, err, "remote error: tls")

	c := connect(t, open(t, Config{Dir: copied}).ClientOptions())
	work(t, c)
	require.NoError(t, c.SignalWorkflow(deadline(t), "waiting", "", "go", nil))
	requireGreeting(t, c.GetWorkflow(t.Context(), "waiting", ""))
	requireCount(t, c, "ExecutionStatus = 'Completed'", 1)
	requireCount(t, connect(t, other.ClientOptions()), "ExecutionStatus = 'Running'", 1)

	info, err := os.Stat(copied)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestFormatVersion(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, open(t, Config{Dir: dir}).Close())
	version, err := os.ReadFile(filepath.Join(dir, "version"))
	require.NoError(t, err)
	require.Equal(t, "1\n", string(version))

	for content, message := range map[string]string{"2\r\n": "format version 2 is newer than version 1", "": "holds no format version"} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "version"), []byte(content), 0o600))
		_, err := Open(deadline(t), Config{Dir: dir})
		require.ErrorContains(t, err, message)
		require.NoDirExists(t, folder(dir).serverDir())
	}
}

func TestListenPrefersItsPort(t *testing.T) {
	first, err := listen(0)
	require.NoError(t, err)
	port := first.Addr().(*net.TCPAddr).Port
	second, err := listen(port)
	require.NoError(t, err)
	require.NotEqual(t, first.Addr(), second.Addr())
	require.NoError(t, second.Close())
	require.NoError(t, first.Close())

	third, err := listen(port)
	require.NoError(t, err)
	require.Equal(t, first.Addr(), third.Addr())
	require.NoError(t, third.Close())
}
