package store

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxName is the longest name of a stored file, in bytes: what file systems allow.
const MaxName = 255

var escaped = regexp.MustCompile(`\\x(?:[89a-f][0-9a-f]|00|2f|5c)`)

// EscapeName returns the name under which a file is known and stored. It is the original,
// except that a byte which is not UTF-8, a NUL and a slash are written like \xff, as is a
// backslash that would read as such an escape. A result over [MaxName] loses its middle to a hash.
func EscapeName(original string) string {
	rest := escaped.ReplaceAllStringFunc(original, func(s string) string { return `\x5c` + s[1:] })
	var out strings.Builder
	for rest != "" {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 || r == 0 || r == '/' {
			fmt.Fprintf(&out, `\x%02x`, rest[0])
		} else {
			out.WriteString(rest[:size])
		}
		rest = rest[size:]
	}
	name := out.String()
	if len(name) <= MaxName {
		return name
	}
	// Patterns mostly look at the two ends.
	const head, tail = 160, 76
	sum := sha256.Sum256([]byte(original))
	return strings.ToValidUTF8(fmt.Sprintf("%s~%x~%s", name[:head], sum[:8], name[len(name)-tail:]), "")
}

// UnescapeName undoes [EscapeName], for a name that did not have to be shortened.
func UnescapeName(name string) string {
	return escaped.ReplaceAllStringFunc(name, func(s string) string {
		b, _ := strconv.ParseUint(s[2:], 16, 8)
		return string([]byte{byte(b)})
	})
}
