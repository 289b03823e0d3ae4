package trust_test

import (
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/internal/testproc"
)

const nobody = 65534

// openFolder returns a new folder that every user may enter.
func openFolder(t *testing.T) string {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second user")
	}
	dir, err := os.MkdirTemp("/tmp", "sluice-trust-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// asNobody returns the project as a second user runs it, with a copy of the binary that this user can reach.
func asNobody(t *testing.T, p *testcli.Project) *testcli.Project {
	other := p.With()
	other.User, other.Binary = &syscall.Credential{Uid: nobody, Gid: nobody}, filepath.Join(openFolder(t), "sluice")
	require.NoError(t, exec.Command("install", "-m", "755", p.Binary, other.Binary).Run())
	return other
}

func TestSecondUserGetsNothing(t *testing.T) {
	t.Parallel()
	owner := testcli.NewIn(t, openFolder(t), `
name: trust
inboxes:
  in: {dir: in, ready: rename}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - id: hold
        run: printf '%s\n' "$SLUICE_RUN" "$SLUICE_FILE" "$SLUICE_CONTEXT" "$SLUICE_OUTPUT" ready >seen; sleep 600
`)
	up := owner.Up()
	addresses := testproc.Listeners(t, up.Pid())
	require.Len(t, addresses, 2, "Temporal's API and the Web UI")
	owner.Write("in/private.csv", "private\n")
	owner.AwaitLine("seen", "ready")
	seen := owner.Lines("seen")
	run, stranger := seen[0], asNobody(t, owner)

	read := func(path string) error {
		cat := exec.Command("cat", path)
		cat.SysProcAttr = &syscall.SysProcAttr{Credential: stranger.User}
		return cat.Run()
	}
	require.NoError(t, read(owner.Path("sluice.yaml")))
	for _, path := range append(seen[1:4:4], owner.Files()[0].Path, owner.Path(".sluice/server/key.pem"), owner.Path(".sluice/server/state.db")) {
		require.FileExists(t, path)
		require.Error(t, read(path), path)
	}

	// The stranger comes through the data folder, with the owner's variables, and straight to each port.
	ownData := openFolder(t)
	require.NoError(t, os.Chown(ownData, nobody, nobody))
	var tries []*testcli.Process
	for _, args := range [][]string{{"status", run}, {"cancel", run, "--detach"}, {"run", "load", "--detach"}} {
		tries = append(tries, stranger.Start(args...))
		args = append(args, "--data-dir", ownData)
		tries = append(tries, stranger.With(owner.TemporalEnv()...).Start(args...))
		for _, address := range addresses {
			tries = append(tries, stranger.With("TEMPORAL_ADDRESS="+address).Start(args...))
		}
	}
	for _, try := range tries {
		try.Expect(1)
		require.Empty(t, try.Stdout())
	}

	const runsAPI = "/api/v1/namespaces/default/workflows"
	for _, address := range addresses {
		for _, path := range []string{"/", runsAPI, "/metrics", "/debug/pprof/"} {
			if status, _, err := get(http.DefaultClient, "http://"+address+path); err == nil {
				require.Equal(t, http.StatusUnauthorized, status, address+path)
			}
		}
	}
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser, link := &http.Client{Jar: jar}, regexp.MustCompile(`ui=((http://[^/]+)\S+)`).FindStringSubmatch(up.Stdout())
	for _, visit := range [][2]string{{link[1], "<html"}, {link[2] + runsAPI, run}} {
		_, page, err := get(browser, visit[0])
		require.NoError(t, err)
		require.Contains(t, page, visit[1], "the owner's link opens")
	}
	require.Len(t, owner.Runs(), 1)
	require.Equal(t, flow.InProgress, owner.Status(run).Stage("hold").Status)
}

func get(browser *http.Client, url string) (status int, page string, err error) {
	response, err := browser.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// In a network that has only loopback, the kernel counts each attempt to reach anything else, a name server included.
func TestNothingLeavesLoopback(t *testing.T) {
	t.Parallel()
	l := newLoad(t, t.TempDir())
	l.Write("sluice.yaml", loader+`
  nightly:
    on: {schedule: "@every 1s"}
    stages: [{id: tick, run: echo tick >>ticks}]
`)
	// The thread, whose network its children inherit, ends with the test.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skipf("cannot make a network of its own: %v", err)
	}
	setLoopback(t, unix.SIOCSIFFLAGS, func(request *unix.Ifreq) { request.SetUint16(unix.IFF_UP) })

	up := l.Up()
	l.send("one")
	l.outside.AwaitLine("ledger", "one")
	l.AwaitLine("ticks", "tick")
	for _, args := range [][]string{{"run", "nightly"}, {"list"}, {"files"}, {"sweep"}, {"send", "x"}, {"env"}, {"version"}} {
		l.Run(0, args...)
	}
	up.Stop()
	l.Run(0, "run", "nightly")
	require.Zero(t, strayPackets(t))

	// The count does see an attempt that has no route, as this one has once loopback loses its address.
	own, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, own.Close()) }()
	setLoopback(t, unix.SIOCSIFADDR, func(request *unix.Ifreq) { require.NoError(t, request.SetInet4Addr(make([]byte, 4))) })
	_, err = net.Dial("tcp", own.Addr().String())
	require.Error(t, err)
	require.Positive(t, strayPackets(t))
}

// setLoopback changes a setting of the loopback device in this thread's network.
func setLoopback(t *testing.T, setting uint, fill func(*unix.Ifreq)) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Close(socket)) }()
	request, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	fill(request)
	require.NoError(t, unix.IoctlIfreq(socket, setting, request))
}

// strayPackets counts, in this thread's network, the packets that had no route and the datagrams that were sent.
func strayPackets(t *testing.T) (count int) {
	counted := []string{"OutNoRoutes", "OutDatagrams", "Ip6OutNoRoutes", "Udp6OutDatagrams"}
	add := func(name, value string) {
		if slices.Contains(counted, name) {
			number, err := strconv.Atoi(value)
			require.NoError(t, err)
			count += number
		}
	}
	table, err := os.ReadFile("/proc/thread-self/net/snmp")
	require.NoError(t, err)
	for rows := range slices.Chunk(strings.Split(strings.TrimSpace(string(table)), "\n"), 2) {
		for column, name := range strings.Fields(rows[0]) {
			add(name, strings.Fields(rows[1])[column])
		}
	}
	table, _ = os.ReadFile("/proc/thread-self/net/snmp6") // missing without IPv6
	for pair := range slices.Chunk(strings.Fields(string(table)), 2) {
		add(pair[0], pair[1])
	}
	return count
}
