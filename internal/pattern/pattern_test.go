package pattern_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/internal/pattern"
)

func compile(t require.TestingT, source string) *pattern.Pattern {
	p, err := pattern.Compile(source)
	require.NoError(t, err)
	return p
}

func matches(p *pattern.Pattern, name string) bool {
	_, ok := p.Match(name)
	return ok
}

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		pattern, name string
		want          bool
	}{
		{"*.zip", "a.zip", true},
		{"*.zip", "a.zip.part", false},
		{"*.zip", "a.zip\n", false},
		{"*.zip", "line\nbreak.ZIP", true},
		{"a.csv", "aXcsv", false},
		{"a?.csv", "a.csv", false},
		{"?.csv", "e\u0301.csv", true},
		{"CAFÉ.csv", "cafe\u0301.csv", true},
		{"cafe\u0301.csv", "café.csv", true},
		{"ΟΔΟΣ", "οδος", true},
		{"[a]+(b)|$", "[a]+(b)|$", true},
		{"{x}.csv", ".csv", false},
		{strings.Repeat("*a", 100) + "b", strings.Repeat("a", 255), false},
	} {
		assert.Equal(t, test.want, matches(compile(t, test.pattern), test.name), "%q on %q", test.pattern, test.name)
	}
}

func TestCapturesKeepTheirCase(t *testing.T) {
	p := compile(t, "{who}_{ date }.csv")
	assert.Equal(t, []string{"who", "date"}, p.Captures())
	captures, _ := p.Match("Acme_EU_2026-01-02.CSV")
	assert.Equal(t, map[string]string{"who": "Acme_EU", "date": "2026-01-02"}, captures)
}

func TestCompileNamesTheFault(t *testing.T) {
	for source, want := range map[string]string{
		"": "1 to 255 bytes", strings.Repeat("a", 256): "1 to 255 bytes", "\xff": "UTF-8", "in/*.csv": "no /",
		"{a": "braces", "a}": "braces", "{{a}}": "braces", "{}": "must be a name", "{a,b}": "must be a name", "{a}{a}": "used once",
	} {
		_, err := pattern.Compile(source)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestFill(t *testing.T) {
	assert.Equal(t, "a_{date}_{b}*", pattern.Fill("a_{ a }_{b}*", map[string]string{"a": "{date}", "date": "never"}))
	assert.Equal(t, "1.csv", pattern.Fill("{\tdate}.csv", map[string]string{"date": "1"}))
}

func TestDistance(t *testing.T) {
	p := compile(t, "orders_{date}.csv")
	for name, want := range map[string]int{"ORDERS_1.csv": 0, "order_1.csv": 1, "orders_.csv": 1, "orders_1.txt": 3, "": 12} {
		assert.Equal(t, want, p.Distance(name), name)
	}
}

func TestOverlap(t *testing.T) {
	for _, test := range [][3]string{
		{"*.csv", "Orders.*", "orders.csv"}, {"*.csv", "*.zip", ""}, {"a{x}", "a", ""}, {"??", "{x}", "xx"}, {"*", "*", "x"},
	} {
		example, ok := pattern.Overlap(compile(t, test[0]), compile(t, test[1]))
		assert.Equal(t, test[2], example, test)
		assert.Equal(t, test[2] != "", ok, test)
	}
}

func TestOverlapAgreesWithTryingEveryName(t *testing.T) {
	names := []string{""}
	for i := 0; len(names[i]) < 8; i++ {
		names = append(names, names[i]+"a", names[i]+"B")
	}
	sources := rapid.StringMatching(`[aAb*?]{1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := compile(t, sources.Draw(t, "a")), compile(t, sources.Draw(t, "b"))
		want := false
		for _, name := range names {
			want = want || matches(a, name) && matches(b, name)
		}
		_, got := pattern.Overlap(a, b)
		require.Equal(t, want, got)
	})
}

func FuzzPattern(f *testing.F) {
	f.Add("{who}_*.csv", "a?_*", "Ab_1.CSV")
	f.Add("\u212a*", "k?", "Kſ")
	f.Add("e*", "*\u0301", "e\u0301")
	f.Add("?\u0307", "*", "İ")
	f.Add("J\u030c", "*", "j\u030c")
	f.Fuzz(func(t *testing.T, first, second, name string) {
		a, err := pattern.Compile(first)
		b, otherErr := pattern.Compile(second)
		if err != nil || otherErr != nil || len(name) > 300 || !utf8.ValidString(name) {
			return
		}
		captures, ok := a.Match(name)
		require.Equal(t, ok, a.Distance(name) == 0)
		if ok {
			require.Len(t, captures, len(a.Captures()))
		}
		example, overlap := pattern.Overlap(a, b)
		_, mirrored := pattern.Overlap(b, a)
		require.Equal(t, overlap, mirrored)
		require.Equal(t, overlap, example != "")
		if !overlap {
			require.False(t, ok && matches(b, name))
		} else if norm.NFC.IsNormalString(example) {
			require.True(t, matches(a, example) && matches(b, example), "example %+q", example)
		}
	})
}
