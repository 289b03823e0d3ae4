// Package pattern matches whole file names against patterns with *, ? and {capture}.
// Letter case and Unicode normal form do not matter. Matching takes linear time.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// MaxLength is the longest pattern, in bytes.
const MaxLength = 255

// Pattern is a compiled pattern.
type Pattern struct {
	source   string
	matcher  *regexp.Regexp
	captures []string
	// tokens holds folded letters and the two wildcards.
	tokens []rune
}

const (
	anyOne rune = -1 - iota
	anyRun
)

var (
	part        = regexp.MustCompile(`(?s)\{[^{}]*\}|.`)
	captureName = regexp.MustCompile(`^[\p{L}_][\p{L}\p{N}_]*$`)
)

// Compile parses a pattern. A capture matches one or more characters.
func Compile(source string) (*Pattern, error) {
	p := &Pattern{source: source}
	if err := p.parse(); err != nil {
		return nil, fmt.Errorf("bad pattern %.300q: %w", source, err)
	}
	return p, nil
}

func (p *Pattern) parse() (err error) {
	if p.source == "" || len(p.source) > MaxLength || !utf8.ValidString(p.source) {
		return fmt.Errorf("it must be 1 to %d bytes of UTF-8", MaxLength)
	}
	expression := `(?is)^`
	for _, piece := range part.FindAllString(norm.NFC.String(p.source), -1) {
		switch {
		case piece == "/":
			return errors.New("it matches a file's name, which has no /")
		case piece == "{" || piece == "}":
			return errors.New("its braces do not pair up")
		case piece == "*":
			expression, p.tokens = expression+`.*`, append(p.tokens, anyRun)
		case piece == "?":
			expression, p.tokens = expression+`.`, append(p.tokens, anyOne)
		case piece[0] == '{':
			name := strings.TrimSpace(piece[1 : len(piece)-1])
			if !captureName.MatchString(name) || slices.Contains(p.captures, name) {
				return fmt.Errorf("%s must be a name, such as {date}, that is used once", piece)
			}
			p.captures = append(p.captures, name)
			expression, p.tokens = expression+`(.+)`, append(p.tokens, anyOne, anyRun)
		default:
			expression, p.tokens = expression+regexp.QuoteMeta(piece), append(p.tokens, foldRune([]rune(piece)[0]))
		}
	}
	p.matcher, err = regexp.Compile(expression + `$`)
	return err
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }

// Captures lists the names of the captures.
func (p *Pattern) Captures() []string { return slices.Clone(p.captures) }

// Match reports whether the whole name matches, and what each capture took.
// Where a name can be split in several ways, earlier captures take as much as they can.
func (p *Pattern) Match(name string) (captures map[string]string, ok bool) {
	groups := p.matcher.FindStringSubmatch(norm.NFC.String(name))
	if groups == nil || len(p.captures) == 0 {
		return nil, groups != nil
	}
	captures = make(map[string]string, len(p.captures))
	for i, capture := range p.captures {
		captures[capture] = groups[i+1]
	}
	return captures, true
}

// Fill writes the given values in place of their captures, to name a file that is awaited.
func Fill(source string, values map[string]string) string {
	return part.ReplaceAllStringFunc(source, func(piece string) string {
		if value, ok := values[strings.TrimSpace(strings.Trim(piece, "{}"))]; ok && piece[0] == '{' {
			return value
		}
		return piece
	})
}

// Fold returns the same text for all names that differ only in case and normal form.
func Fold(name string) string { return strings.Map(foldRune, norm.NFC.String(name)) }

// foldRune picks one letter from those that the regexp package treats as equal.
func foldRune(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}
