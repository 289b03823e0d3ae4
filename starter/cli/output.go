package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
	"unicode"

	"al.essio.dev/pkg/shellescape"
	"github.com/mattn/go-runewidth"

	"github.com/sluiceflow/sluice/internal/text"
)

// print writes a result: as JSON if that was asked for, and otherwise in words.
func (a *app) print(result any, inWords func(*printer)) error {
	if a.json {
		return writeJSON(a.out, result, "  ")
	}
	out := &printer{app: a, buffer: bufio.NewWriter(a.out)}
	inWords(out)
	return unlessUnread(out.buffer.Flush())
}

// unlessUnread drops the error of writing to a pipe whose reader has gone, which changes no outcome.
func unlessUnread(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// writeJSON also escapes the characters that JSON allows and a terminal acts on.
func writeJSON(w io.Writer, value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return unlessUnread(err)
}

// printer writes words to stdout, and escapes all of them.
type printer struct {
	app    *app
	buffer *bufio.Writer
}

// raw writes text that has been escaped. An error comes back when the buffer is flushed.
func (p *printer) raw(safe string) { _, _ = p.buffer.WriteString(safe) }

func (p *printer) line(format string, args ...any) {
	p.raw(text.Line(fmt.Sprintf(format, args...)) + "\n")
}

// field writes a labelled value, unless it is empty. Further lines of the value are indented.
func (p *printer) field(label, value string) {
	const width = 10
	if value = strings.TrimSpace(value); value != "" {
		p.raw(fmt.Sprintf("%-*s%s\n", width, label+":", strings.ReplaceAll(text.Block(value), "\n", "\n"+strings.Repeat(" ", width))))
	}
}

// table writes rows in columns. With no rows, it says ifEmpty on stderr.
func (p *printer) table(ifEmpty string, header []string, rows [][]string) {
	if len(rows) == 0 {
		p.app.note("%s", ifEmpty)
		return
	}
	rows = append([][]string{header}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Line(cmp.Or(cell, "-"))
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			p.raw(runewidth.FillRight(cell, widths[i]+2))
		}
		p.raw(row[len(row)-1] + "\n")
	}
}

func rowsOf[T any](items []T, row func(T) []string) [][]string {
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return rows
}

// commandLine spells a command for the user to copy, with the flags that chose this project.
func (a *app) commandLine(args ...string) string {
	words := append([]string{a.Name}, args...)
	if a.file != "" {
		words = append(words, "-f", a.file)
	}
	if a.dataDir != "" {
		words = append(words, "--data-dir", a.dataDir)
	}
	return shellescape.QuoteCommand(words)
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
