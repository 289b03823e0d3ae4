//go:build services

package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
)

// service is part of what docker-compose config says of one.
type service struct {
	Image       string
	User        string
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Deploy      struct{ Replicas int }
	Restart     string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source, Target string }
}

func repository(t *testing.T) *project {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	return projectAt(t, root)
}

// output runs a program other than sluice.
func (p *project) output(program string, args ...string) string {
	p.t.Helper()
	return testcli.Start(p.t, p.Program(program, args...)).Expect(0).Stdout()
}

func composeServices(t *testing.T) map[string]service {
	var config struct{ Services map[string]service }
	require.NoError(t, json.Unmarshal([]byte(repository(t).output("docker-compose", "config", "--format", "json")), &config))
	require.ElementsMatch(t, []string{"postgres", "schema", "temporal", "namespace", "ui", "worker"}, slices.Collect(maps.Keys(config.Services)))
	return config.Services
}

func contentOf(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

const pinned = `^[a-z/-]+:\d+\.\d+[\w.-]*$`

func TestComposeFile(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	for name, service := range services {
		if name != "worker" {
			assert.Regexp(t, pinned, service.Image)
		}
		if service.Restart != "" {
			assert.NotEmpty(t, service.Healthcheck.Test, name)
		}
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				assert.DirExists(t, volume.Source)
			}
		}
	}
	assert.Equal(t, "volume", services["postgres"].Volumes[0].Type)

	dockerfile := contentOf(t, repository(t).Dir, "Dockerfile")
	assert.Contains(t, dockerfile, "\nUSER "+services["worker"].User+"\n")
	assert.NotContains(t, []string{"", "0", "root"}, services["worker"].User)
	goVersion := strings.TrimSpace(repository(t).output("go", "list", "-m", "-f", "{{.GoVersion}}"))
	assert.Contains(t, dockerfile, "FROM golang:"+goVersion+"-")
	for _, base := range regexp.MustCompile(`(?m)^FROM (\S+)`).FindAllStringSubmatch(dockerfile, -1) {
		if !strings.Contains(dockerfile, " AS "+base[1]+"\n") {
			assert.Regexp(t, pinned, base[1])
		}
	}
}

// The images are built from the modules that Sluice requires, so those say which variables they read.
func TestComposeFileAgreesWithTemporalsSource(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	for name, source := range map[string]struct{ image, module, settings string }{
		"temporal": {"temporalio/server", "go.temporal.io/server", "common/config/config_template_embedded.yaml"},
		"schema":   {"temporalio/admin-tools", "go.temporal.io/server", "tools/sql/main.go"},
		"ui":       {"temporalio/ui", "github.com/temporalio/ui-server/v2", "config/docker.yaml"},
	} {
		var module struct{ Version, Dir string }
		require.NoError(t, json.Unmarshal([]byte(repository(t).output("go", "list", "-m", "-json", source.module)), &module))
		assert.Equal(t, source.image+":"+strings.TrimPrefix(module.Version, "v"), services[name].Image)
		settings := contentOf(t, module.Dir, source.settings)
		for variable := range services[name].Environment {
			assert.True(t, strings.Contains(settings, `"`+variable+`"`), "%s does not read %s", source.image, variable)
		}
	}
}

// The same services with the same settings, as native processes on free ports.
func TestComposeTopology(t *testing.T) {
	t.Parallel()
	services, root := composeServices(t), repository(t)
	var env []string
	for name, value := range services["temporal"].Environment {
		env = append(env, name+"="+strings.Replace(value, "/deploy", root.Path("deploy"), 1))
	}
	server := startServer(t, temporalserver.Config{Database: database, Env: env})
	workers := services["worker"]
	p := projectAt(t, t.TempDir()).with("TEMPORAL_ADDRESS="+server.Address, "TEMPORAL_NAMESPACE="+workers.Environment["TEMPORAL_NAMESPACE"])
	for range 2 {
		p.output("sh", root.Path("deploy", "namespace.sh"))
	}

	// Not the whole folder, since the example may have been run in place.
	for _, name := range []string{"sluice.yaml", "accounts.tsv"} {
		p.Write(name, contentOf(t, root.Dir, "examples/orders", name))
	}
	require.NoError(t, os.CopyFS(p.Path("scripts"), os.DirFS(root.Path("examples/orders/scripts"))))
	args := slices.Clone(workers.Command)
	port := slices.Index(args, "--metrics") + 1
	require.Contains(t, workers.Healthcheck.Test, "http://127.0.0.1:"+args[port]+"/healthz")
	args[port] = "0"
	require.Greater(t, workers.Deploy.Replicas, 1)
	for replica := range workers.Deploy.Replicas {
		ready := testcli.Decode[struct{ Metrics string }](p.worker(fmt.Sprint(replica), args...))
		health, err := http.Get(strings.TrimSuffix(ready.Metrics, "/metrics") + "/healthz")
		require.NoError(t, err)
		require.NoError(t, health.Body.Close())
		assert.Equal(t, http.StatusOK, health.StatusCode)
	}

	require.NoError(t, os.CopyFS(p.Path("inbox"), os.DirFS(root.Path("examples/orders/samples"))))
	assert.ElementsMatch(t, []flow.Status{flow.Success, flow.Cancelled}, slices.Collect(maps.Values(p.ended(2))))
	batches, err := os.ReadDir(p.Path("out"))
	require.NoError(t, err)
	require.Len(t, batches, 1)
	assert.FileExists(t, p.Path("out", batches[0].Name(), "summary.txt"))
}
