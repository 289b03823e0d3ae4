// Package text keeps users' text harmless and short in messages and on terminals.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Line escapes whatever a terminal would act on, line breaks included.
func Line(s string) string { return escape(s, "") }

// Block is like [Line] but keeps line breaks and tabs.
func Block(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func escape(s, keep string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if invalid || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(keep, r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// Cut shortens s to at most limit bytes of valid UTF-8, and marks the cut.
func Cut(s string, limit int) string {
	const mark = "..."
	if s = strings.ToValidUTF8(s, "\uFFFD"); len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(limit-len(mark), 0)], "") + mark[:min(limit, len(mark))]
}

// Nearest returns the candidate that word is most likely a misspelling of.
func Nearest(word string, candidates []string) (nearest string, found bool) {
	word = strings.ToLower(Cut(word, 200))
	best := max(2, len(word)/3) + 1
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance < best {
			nearest, best, found = candidate, distance, true
		}
	}
	return nearest, found
}
