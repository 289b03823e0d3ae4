package flowfile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sluiceflow/sluice/internal/text"
)

// Problem is a mistake in a project file, or a warning about it.
type Problem struct {
	File string `json:"file"`
	// Line and Column count from 1. They are 0 for a problem with the whole file.
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Warning bool   `json:"warning,omitempty"`

	// source is the text of the line.
	source string
}

// Problems is the error for an invalid project, in the order of the files' lines.
type Problems []Problem

// Error prints each problem.
func (p Problems) Error() string {
	printed := make([]string, len(p))
	for i, problem := range p {
		printed[i] = problem.String()
	}
	return strings.Join(printed, "\n")
}

// String prints the place and the message, the line with a caret under it, and the hint.
func (p Problem) String() string {
	out := text.Line(p.File)
	if p.Line > 0 {
		out += fmt.Sprintf(":%d:%d", p.Line, p.Column)
	}
	if p.Warning {
		out += ": warning"
	}
	out += ": " + text.Line(p.Message)
	if p.source != "" {
		before, after := excerpt(p.source, p.Column)
		out += "\n    " + before + after + "\n    " + strings.Repeat(" ", utf8.RuneCountInString(before)) + "^"
	}
	if p.Hint != "" {
		out += "\n    hint: " + text.Line(p.Hint)
	}
	return out
}

// excerpt splits line at column, and keeps of a long line only what is near it.
func excerpt(line string, column int) (before, after string) {
	const reach = 100
	split := 0
	for ; column > 1 && split < len(line); column-- {
		_, size := utf8.DecodeRuneInString(line[split:])
		split += size
	}
	before, after = line[:split], line[split:min(len(line), split+2*reach)]
	if len(before) > reach {
		before = "..." + strings.ToValidUTF8(before[len(before)-reach:], "")
	}
	return text.Line(before), text.Line(text.Cut(after, reach))
}

// suggest is the hint for a word that is none of the allowed ones.
func suggest(word string, allowed []string) string {
	if nearest, ok := text.Nearest(word, allowed); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(allowed) == 0 {
		return "there are none"
	}
	return text.Cut("use one of: "+strings.Join(allowed, ", "), 400)
}
