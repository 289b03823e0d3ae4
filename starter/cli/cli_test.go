package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter/cli"
)

func ownProgram(t *testing.T) cli.Options {
	t.Chdir(t.TempDir())
	t.Setenv("TEMPORAL_CONFIG_FILE", "none.toml")
	for _, name := range []string{"TEMPORAL_ADDRESS", "TEMPORAL_PROFILE", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"} {
		t.Setenv(name, "")
	}
	greet := flow.Func("greet", func(ctx *flow.Context) error {
		name, err := flow.Param[string]("name").Get(ctx)
		if err != nil {
			return err
		}
		return flow.Key[string]("greeting").Set(ctx, "hello "+name)
	})
	return cli.Options{Name: "greeter", Version: "v1.2.3", Flows: []*flow.Node{flow.New("in_go", greet)}, Stages: []*flow.Node{greet}}
}

func TestAProgramOffersItsFlowsWithAndWithoutAProjectFile(t *testing.T) {
	options := ownProgram(t)
	run := func(code int, line string) string {
		var out, log strings.Builder
		require.Equal(t, code, cli.Run(t.Context(), options, strings.Fields(line), cli.Streams{Out: &out, Err: &log}), "%s\n%s", line, &log)
		return out.String() + log.String()
	}
	assert.Contains(t, run(0, "version"), "greeter v1.2.3")
	assert.Contains(t, run(0, "run in_go --id first --param name=Go --json"), `"greeting": "hello Go"`)
	assert.Contains(t, run(1, "status none"), "see: greeter list")

	require.NoError(t, os.WriteFile("sluice.yaml", []byte("flows:\n  in_yaml:\n    params: {name: YAML}\n    stages: [{id: greet, use: greet}]\n"), 0o644))
	assert.Contains(t, run(0, "validate"), "in_yaml, in_go")
	assert.Contains(t, run(0, "run in_yaml --json"), `"greeting": "hello YAML"`)
	assert.Contains(t, run(0, "status first"), "SUCCESS", "adding a project file keeps the runs")
}

func TestTheEndOfTheContextStopsUp(t *testing.T) {
	options := ownProgram(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	reader, writer := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, options, []string{"up", "--json"}, cli.Streams{Out: writer, Err: t.Output()})
		_ = writer.Close()
	}()
	var ready struct{ Project string }
	require.NoError(t, json.NewDecoder(reader).Decode(&ready))
	assert.Equal(t, "greeter", ready.Project)
	stop()
	assert.Equal(t, 0, <-code)
}
