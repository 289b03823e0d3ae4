// Package packaging_test uses Sluice from outside its checkout: as a library, and as a release archive holds it.
package packaging_test

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/internal/testbin"
)

const (
	root     = "../.."
	module   = "github.com/sluiceflow/sluice"
	patience = 3 * time.Minute
)

// command returns a command that knows no Temporal server of the user's.
func command(ctx context.Context, dir string, argv ...string) *exec.Cmd {
	c := exec.CommandContext(ctx, argv[0], argv[1:]...)
	c.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "TEMPORAL_") })
	c.Dir, c.Env, c.WaitDelay = dir, append(c.Env, "TEMPORAL_CONFIG_FILE="+os.DevNull), patience
	return c
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	var complaints strings.Builder
	c := command(t.Context(), dir, argv...)
	c.Stderr = &complaints
	output, err := c.Output()
	require.NoError(t, err, "%v: %s", argv, &complaints)
	return string(output)
}

// up serves the project until the test ends.
func up(t *testing.T, dir, project string) {
	t.Helper()
	c := command(t.Context(), dir, testbin.Path(t), "up", "-f", project)
	c.Stderr, c.Cancel = t.Output(), func() error { return c.Process.Signal(syscall.SIGTERM) }
	output, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	t.Cleanup(func() { _ = c.Wait() }) // its error is the end of the test's context
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Regexp(t, "^ready", line)
}

func TestModuleCanBeInstalled(t *testing.T) {
	var goMod struct{ Replace, Exclude []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(run(t, root, "go", "mod", "edit", "-json")), &goMod))
	require.Empty(t, goMod.Replace, "go install refuses a module that has a replace line")
	require.Empty(t, goMod.Exclude, "go install refuses a module that has an exclude line")
}

func TestFlowImportsNoTemporal(t *testing.T) {
	require.NotContains(t, run(t, root, "go", "list", "-deps", "./flow", "./graph"), "go.temporal.io")
}

func TestOtherModuleRunsAFlowAndLinksNoServerOrCloudSDK(t *testing.T) {
	t.Parallel()
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	dir := t.TempDir()
	// Our own requirements let it build from the module cache alone.
	run(t, ".", "cp", "testdata/importer/main.go", root+"/go.mod", root+"/go.sum", dir)
	run(t, dir, "go", "mod", "edit", "-module=example.com/importer", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	run(t, dir, "go", "build", "-buildvcs=false", "-o", "importer", ".")

	linked := run(t, dir, "go", "version", "-m", "importer")
	require.Contains(t, linked, "go.temporal.io/sdk")
	for _, heavy := range []string{"go.temporal.io/server", "temporalio/ui-server", "sqlite", "gocloud.dev", "github.com/aws/", "cloud.google.com", "github.com/Azure/", "nats-io"} {
		assert.NotContains(t, linked, heavy)
	}

	run(t, dir, testbin.Path(t), "init")
	up(t, dir, "sluice.yaml")
	require.Equal(t, "SUCCESS \"hello\"\n", run(t, dir, "sh", "-ec", `eval "$("$0" env)"; exec ./importer`, testbin.Path(t)))
}

func TestMainJobNeedsOnlyTheFilesOfTheArchive(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile(filepath.Join(root, ".goreleaser.yaml"))
	require.NoError(t, err)
	var release struct{ Archives []struct{ Files []string } }
	require.NoError(t, yaml.Unmarshal(source, &release))
	files := slices.DeleteFunc(release.Archives[0].Files, func(path string) bool { return !strings.HasPrefix(path, "examples/") })
	dir := t.TempDir()
	run(t, root, append([]string{"tar", "-cf", filepath.Join(dir, "release.tar")}, files...)...)
	run(t, dir, "sh", "-ec", "tar -xf release.tar; cp examples/orders/samples/*.csv examples/orders/inbox/")

	up(t, dir, "examples/orders/sluice.yaml")
	ended := func() bool {
		runs := run(t, dir, testbin.Path(t), "list", "-f", "examples/orders/sluice.yaml")
		return strings.Contains(runs, "SUCCESS") && strings.Contains(runs, "CANCELLED")
	}
	for deadline := time.Now().Add(patience); !ended(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the two samples did not end SUCCESS and CANCELLED")
	}
	require.Equal(t, "5 orders, total 320.60\n", run(t, dir, "sh", "-c", "cat examples/orders/out/*/summary.txt"))
}
