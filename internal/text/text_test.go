package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/internal/text"
)

func TestLineAndBlock(t *testing.T) {
	assert.Equal(t, `"naïve" $(x) 日本`, text.Line(`"naïve" $(x) 日本`))
	assert.Equal(t, `a\nb\t\x1b[2J\xff\u009b\u202e\u2028`, text.Line("a\nb\t\x1b[2J\xff\u009b\u202e\u2028"))
	assert.Equal(t, "a\n\tb\\rc", text.Block("a\r\n\tb\rc"))
}

func TestAnyBytesComeOutHarmlessAndShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		line := text.Line(s)
		require.True(t, utf8.ValidString(line))
		require.False(t, strings.ContainsFunc(line, unicode.IsControl))
		limit := rapid.IntRange(0, 20).Draw(t, "limit")
		cut := text.Cut(s, limit)
		require.True(t, utf8.ValidString(cut))
		require.LessOrEqual(t, len(cut), limit)
	})
}

func TestCut(t *testing.T) {
	assert.Equal(t, "short", text.Cut("short", 5))
	assert.Equal(t, "日...", text.Cut("日本語", 8))
	assert.Equal(t, "..", text.Cut("long", 2))
}

func TestNearest(t *testing.T) {
	for word, want := range map[string]string{"tiemout": "timeout", "RETRY": "retry", "nothing_like_it": ""} {
		nearest, found := text.Nearest(word, []string{"retry", "timeout"})
		assert.Equal(t, want, nearest)
		assert.Equal(t, want != "", found)
	}
}
