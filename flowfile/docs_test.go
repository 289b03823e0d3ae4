package flowfile_test

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/sluiceflow/sluice/flowfile"
)

func docExamples(t testing.TB) (examples []string) {
	for _, page := range []string{"../docs/project-file.md", "../docs/expressions.md"} {
		content, err := os.ReadFile(page)
		require.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(content, -1)
		require.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			examples = append(examples, string(block[1]))
		}
	}
	return examples
}

func validate(t *testing.T, content string) error {
	t.Helper()
	encoded, err := flowfile.Schema()
	require.NoError(t, err)
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal(encoded, &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(t, err)
	var parsed, value any
	require.NoError(t, yaml.Load([]byte(content), &parsed))
	require.NoError(t, json.Unmarshal([]byte(asJSON(t, parsed)), &value))
	return resolved.Validate(value)
}

func TestExamplesInTheDocsLoadAndFitTheSchema(t *testing.T) {
	for _, example := range docExamples(t) {
		assert.Empty(t, load(t, example).Warnings, example)
		assert.NoError(t, validate(t, example), example)
	}
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for _, stage := range []string{`{id: a, rnu: x}`, `{run: x}`, `{id: a, run: x, timeout: soon}`, `{id: a, stages: [], strategy: x}`, `{id: a, parallel: [], limit: 0}`} {
		assert.Error(t, validate(t, oneStage(stage)), stage)
	}
}
