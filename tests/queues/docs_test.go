package queues

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func examples(t *testing.T, page string) (blocks []string) {
	content, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		blocks = append(blocks, block[1])
	}
	require.NotEmpty(t, blocks, page)
	return blocks
}

// example returns the YAML on a page of the docs that defines the given flow.
func example(t *testing.T, page, flow string) string {
	for _, block := range examples(t, page) {
		if strings.Contains(block, "\n  "+flow+":\n") {
			return block
		}
	}
	require.FailNow(t, "no example", "%s has no flow %s", page, flow)
	return ""
}

func replaced(t *testing.T, content, old, with string) string {
	require.Contains(t, content, old)
	return strings.Replace(content, old, with, 1)
}

func TestExamplesInTheDocsLoad(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"files.md", "triggers.md", "schedules.md", "sweep.md"} {
		for _, block := range examples(t, page) {
			assert.Empty(t, fromYAML(t, block).config.File.Warnings, block)
		}
	}
}
