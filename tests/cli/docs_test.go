package cli_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testcli"
)

func page(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../../docs/" + name)
	require.NoError(t, err)
	return string(content)
}

func TestTheDocsExamplesRun(t *testing.T) {
	t.Parallel()
	for name, expected := range map[string][]string{
		"cli.md":     {"exit 4", "Hello, Ada!", `"id": "second"`, "notes.txt", "payment-1"},
		"metrics.md": {`sluice_runs_total{flow="hello",status="SUCCESS"} 1`, "\nok\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var script strings.Builder
			for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page(t, name), -1) {
				script.WriteString(block[1])
			}
			if _, err := exec.LookPath("curl"); err != nil && strings.Contains(script.String(), "curl") {
				t.Skip("the example needs curl")
			}
			shell := testcli.Start(t, newProject(t, "").Program("sh", "-ec", script.String())).Expect(0)
			for _, part := range expected {
				assert.Contains(t, shell.Stdout(), part)
			}
		})
	}
}

func TestTheDocsNameEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	p, docs := newProject(t, ""), page(t, "cli.md")
	commands := []string{"files prune"}
	for _, listed := range regexp.MustCompile(`(?m)^  ([a-z]+)  +\S`).FindAllStringSubmatch(p.Run(0, "--help").Stdout(), -1) {
		if listed[1] != "help" {
			commands = append(commands, listed[1])
		}
	}
	require.Greater(t, len(commands), 15)
	for _, command := range commands {
		assert.Contains(t, docs, "`"+command)
		help := p.Run(0, append(strings.Fields(command), "--help")...).Stdout()
		for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(help, -1) {
			assert.True(t, flag == "--help" || strings.Contains(docs, flag), "%s %s", command, flag)
		}
	}
}
