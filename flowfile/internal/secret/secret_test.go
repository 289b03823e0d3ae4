package secret_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flowfile/internal/secret"
)

func TestSplittingWritesChangesNothing(t *testing.T) {
	t.Setenv("A", "abab")
	t.Setenv("B", "babcc")
	masker := secret.NewMasker([]string{"A", "B"})
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "c", "ab", "bab", "cc", "x"})).Draw(t, "pieces")
		var out strings.Builder
		writer := masker.Writer(&out)
		for _, piece := range pieces {
			_, err := writer.Write([]byte(piece))
			require.NoError(t, err)
		}
		require.NoError(t, writer.Close())
		require.Equal(t, masker.Text(strings.Join(pieces, "")), out.String())
		require.NotRegexp(t, "abab|babcc", out.String())
	})
}

func TestSpellings(t *testing.T) {
	t.Setenv("A", "p@ss \"word\"/1\n")
	t.Setenv("PIN", "4711")
	t.Setenv("HOOK", "https://hooks.example.com/T0/xyz?wait=1")
	masker := secret.NewMasker([]string{"A", "PIN", "HOOK", "UNSET"})
	assert.Equal(t, "POST https://***: 200", masker.Text("POST https://hooks.example.com/T0/xyz: 200"))
	assert.Equal(t, "<***> <***> <***>", masker.Text(`<p@ss "word"/1> <p%40ss+%22word%22%2F1> <p@ss \"word\"/1\n>`))
	for _, user := range []string{"a:", "ab:", "abc:"} {
		assert.Contains(t, masker.Text(base64.StdEncoding.EncodeToString([]byte(user+`p@ss "word"/1`))), secret.Mask)
	}
	assert.Equal(t, `{"a": ["***", 147110, "x***"], "***": 1.10}`, string(masker.JSON([]byte(`{"a": [4711, 147110, "x\u0034711"], "4711": 1.10}`))))
}
