// Package testcli drives the sluice binary in a scratch project, for tests that kill it, starve it or look inside.
package testcli

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/testbin"
	"github.com/sluiceflow/sluice/starter"
)

// Patience is how long a test waits for something that is bound to happen.
const Patience = 3 * time.Minute

// Project is a folder with a project file. A copy with other fields runs commands in another way.
type Project struct {
	Dir, Binary string
	// Env is the whole environment of each command.
	Env []string
	// User, if set, is the user as whom commands run.
	User *syscall.Credential
	// OwnSession keeps commands from the test's terminal, and has their children killed with them when the test ends.
	OwnSession bool

	t testing.TB
}

// New makes a project in a scratch folder.
func New(t testing.TB, projectFile string) *Project {
	t.Helper()
	return NewIn(t, t.TempDir(), projectFile)
}

// NewIn makes a project in dir.
func NewIn(t testing.TB, dir, projectFile string) *Project {
	t.Helper()
	p := At(t, dir)
	p.Write("sluice.yaml", projectFile)
	return p
}

// At returns the project in dir, and writes nothing there.
func At(t testing.TB, dir string) *Project {
	t.Helper()
	// None of the developer's own settings may send a test to another server.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	return &Project{Dir: dir, Binary: testbin.Path(t), Env: env, t: t}
}

// With returns the project with further NAME=VALUE entries in its environment.
func (p *Project) With(env ...string) *Project {
	other := *p
	other.Env = slices.Concat(p.Env, env)
	return &other
}

// Path returns the path of something in the project.
func (p *Project) Path(parts ...string) string { return filepath.Join(p.Dir, filepath.Join(parts...)) }

// Write makes a file appear whole.
func (p *Project) Write(name, content string) {
	p.t.Helper()
	hidden := p.Path(filepath.Dir(name), ".writing")
	require.NoError(p.t, os.MkdirAll(filepath.Dir(hidden), 0o755))
	require.NoError(p.t, os.WriteFile(hidden, []byte(content), 0o644))
	require.NoError(p.t, os.Rename(hidden, p.Path(name)))
}

// Read returns a file's content, which is empty if the file is missing.
func (p *Project) Read(name string) string {
	p.t.Helper()
	content, err := os.ReadFile(p.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(p.t, err)
	}
	return string(content)
}

// Lines returns the lines of a file.
func (p *Project) Lines(name string) []string {
	p.t.Helper()
	return strings.FieldsFunc(p.Read(name), func(r rune) bool { return r == '\n' })
}

// AwaitLine waits until a file has the line.
func (p *Project) AwaitLine(name, line string) {
	p.t.Helper()
	Await(p.t, "the line "+line+" in "+name, func() bool { return slices.Contains(p.Lines(name), line) })
}

// AwaitText waits until a file holds the text.
func (p *Project) AwaitText(name, text string) {
	p.t.Helper()
	Await(p.t, text+" in "+name, func() bool { return strings.Contains(p.Read(name), text) })
}

// Command returns a sluice command that has not been started.
func (p *Project) Command(args ...string) *exec.Cmd { return p.Program(p.Binary, args...) }

// Program returns a command of any program, in the project's folder and environment, that has not been started.
func (p *Project) Program(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.SysProcAttr = p.Dir, p.Env, &syscall.SysProcAttr{Credential: p.User, Setsid: p.OwnSession}
	if p.OwnSession {
		command.WaitDelay = time.Second // a child that it leaves behind holds its streams open
	}
	return command
}

// Run runs a command that must end with the exit code, and returns it.
func (p *Project) Run(code int, args ...string) *Process {
	p.t.Helper()
	return p.Start(args...).Expect(code)
}

// JSON runs a command with --json, and decodes its result.
func JSON[T any](p *Project, code int, args ...string) T {
	p.t.Helper()
	return Decode[T](p.Run(code, append([]string{"--json"}, args...)...))
}

// Files returns the record of each file that the flags select.
func (p *Project) Files(flags ...string) []flow.Record {
	p.t.Helper()
	return JSON[[]flow.Record](p, 0, append([]string{"files"}, flags...)...)
}

// Runs lists the runs that the flags select.
func (p *Project) Runs(flags ...string) []starter.Summary {
	p.t.Helper()
	return JSON[[]starter.Summary](p, 0, append([]string{"list"}, flags...)...)
}

// AwaitRuns waits until at least count of the runs that the flags select have ended and none is live, and returns them.
func (p *Project) AwaitRuns(count int, flags ...string) (runs []starter.Summary) {
	p.t.Helper()
	Await(p.t, "the end of the runs", func() bool {
		runs = p.Runs(flags...)
		return len(runs) >= count && !slices.ContainsFunc(runs, IsLive)
	})
	return runs
}

// IsLive reports whether a run is in progress.
func IsLive(run starter.Summary) bool { return run.Status == flow.InProgress }

// Status returns a run's report.
func (p *Project) Status(run string) *flow.Report {
	p.t.Helper()
	return JSON[*flow.Report](p, 0, "status", run)
}

// AwaitStage waits until a stage of a run has the status.
func (p *Project) AwaitStage(run, id string, status flow.Status) {
	p.t.Helper()
	Await(p.t, "stage "+id+" to be "+string(status), func() bool {
		stage := p.Status(run).Stage(id)
		return stage != nil && stage.Status == status
	})
}

// TemporalEnv returns what the env command prints, as NAME=VALUE entries.
func (p *Project) TemporalEnv() (env []string) {
	p.t.Helper()
	for name, value := range JSON[map[string]string](p, 0, "env") {
		env = append(env, name+"="+value)
	}
	return env
}

// ClientOptions reach the server that a running command hosts.
func (p *Project) ClientOptions() client.Options {
	p.t.Helper()
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true, EnvLookup: variables(p.TemporalEnv())})
	require.NoError(p.t, err)
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	return options
}

// Client connects to the server that a running command hosts, and reads Sluice's payloads.
func (p *Project) Client() client.Client {
	p.t.Helper()
	options := p.ClientOptions()
	options.DataConverter = codec.Converter()
	temporal, err := client.Dial(options)
	require.NoError(p.t, err)
	p.t.Cleanup(temporal.Close)
	return temporal
}

type variables []string

func (v variables) Environ() []string { return v }

func (v variables) LookupEnv(name string) (string, bool) {
	for _, entry := range v {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Await waits for a condition. It asks less often as time passes, and from the test's own goroutine, so that done can fail the test.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(min(5*time.Millisecond+time.Since(began)/8, time.Second)) {
		require.Less(t, time.Since(began), Patience, "gave up waiting for %s", what)
	}
}

// Containing returns the files under dir that hold the text.
func Containing(t testing.TB, dir, text string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
