// Package secret reads secrets from the worker's environment and keeps their
// values out of logs, errors and data.
package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

const (
	// Mask stands in for a secret.
	Mask = "***"
	// MinLength is the length of the shortest secret. Masking a shorter one would garble unrelated text.
	MinLength = 4
)

// Lookup returns the value of a secret.
func Lookup(name string) (string, error) {
	value := os.Getenv(name)
	if value == "" {
		return "", fmt.Errorf("read secret %s: it is not set in the worker's environment", name)
	}
	if len(strings.TrimSpace(value)) < MinLength {
		return "", fmt.Errorf("read secret %s: it is shorter than %d bytes, so it cannot be masked; pass it as a plain variable", name, MinLength)
	}
	return value, nil
}

// Masker replaces secrets by [Mask].
type Masker struct{ forms [][]byte }

// NewMasker masks the present values of the named secrets.
func NewMasker(names []string) Masker {
	var forms []string
	for _, name := range names {
		if value, err := Lookup(name); err == nil {
			forms = slices.Concat(forms, spellings(value), spellings(strings.TrimSpace(value)))
		}
	}
	slices.Sort(forms)
	var masker Masker
	for _, form := range slices.Compact(forms) {
		masker.forms = append(masker.forms, []byte(form))
	}
	return masker
}

// spellings lists the ways in which programs commonly write a value.
func spellings(value string) []string {
	inJSON, _ := json.Marshal(value) // text always encodes
	quoted, query := strconv.Quote(value), url.QueryEscape(value)
	forms := []string{
		value, string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1],
		query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(value), url.User(value).String(),
		(&url.URL{Path: value}).EscapedPath(),
	}
	// A request is logged without its user and query, and a webhook's path is the secret part.
	if address, err := url.Parse(value); err == nil && strings.HasPrefix(address.Scheme, "http") && len(address.Path) > 1 {
		forms = append(forms, address.Host+address.EscapedPath())
	}
	// Inside longer text, as in a Basic header, base64 spells a value in one of three ways.
	const distinctive = 8
	for skip := range 3 {
		rest := value[skip:]
		if form := base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])); len(form) >= distinctive {
			forms = append(forms, form)
		}
	}
	return forms
}

// Text masks s.
func (m Masker) Text(s string) string {
	if len(m.forms) == 0 {
		return s
	}
	masked, _ := m.mask([]byte(s), len(s), 0)
	return string(masked)
}

// mask returns data[:end] masked. The first covered bytes belong to a secret that
// began earlier, and the second result says the same of the bytes after end.
func (m Masker) mask(data []byte, end, covered int) ([]byte, int) {
	var spans [][2]int
	for _, form := range m.forms {
		for from := 0; ; from++ {
			i := bytes.Index(data[from:], form)
			if from += i; i < 0 || from >= end {
				break
			}
			spans = append(spans, [2]int{from, from + len(form)})
		}
	}
	if len(spans) == 0 {
		return data[min(covered, end):end], max(covered-end, 0)
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var out []byte
	for _, span := range spans {
		if span[0] >= covered {
			out = append(append(out, data[covered:span[0]]...), Mask...)
		}
		covered = max(covered, span[1])
	}
	return append(out, data[min(covered, end):end]...), max(covered-end, 0)
}

// unfinished returns where the end of data could be the start of a secret.
func (m Masker) unfinished(data []byte) int {
	start := len(data)
	for _, form := range m.forms {
		for i := max(0, len(data)-len(form)+1); i < start; i++ {
			if data[i] == form[0] && bytes.HasPrefix(form, data[i:]) {
				start = i
			}
		}
	}
	return start
}

// Writer masks what is written to out, however it is split. Close writes what was held back.
func (m Masker) Writer(out io.Writer) io.WriteCloser { return &writer{masker: m, out: out} }

type writer struct {
	masker  Masker
	out     io.Writer
	held    []byte
	covered int
}

func (w *writer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	return len(p), w.release(w.masker.unfinished(w.held))
}

func (w *writer) Close() error { return w.release(len(w.held)) }

func (w *writer) release(end int) (err error) {
	var masked []byte
	if masked, w.covered = w.masker.mask(w.held, end, w.covered); len(masked) > 0 {
		_, err = w.out.Write(masked)
	}
	w.held = append(w.held[:0], w.held[end:]...)
	return err
}

// Error masks err's message. Where that changes it, only err's type and the mark of [flow.AfterWork] are kept besides.
func (m Masker) Error(err error) error {
	if err == nil || m.Text(err.Error()) == err.Error() {
		return err
	}
	failure := flow.NewFailure(errors.New(m.Text(err.Error())))
	failure.Type = flow.NewFailure(err).Type
	if flow.IsAfterWork(err) {
		return flow.AfterWork(failure)
	}
	return failure
}

// JSON masks the texts in a valid JSON value, and any number that is a secret. The rest stays as it is.
func (m Masker) JSON(raw json.RawMessage) json.RawMessage {
	if len(m.forms) == 0 {
		return raw
	}
	tokens := json.NewDecoder(bytes.NewReader(raw))
	tokens.UseNumber()
	var out []byte
	for start := int64(0); ; start = tokens.InputOffset() {
		token, err := tokens.Token()
		if err != nil {
			return out
		}
		written := raw[start:tokens.InputOffset()]
		if masked, changed := m.token(token); changed {
			encoded, _ := json.Marshal(masked) // text always encodes
			punctuation := written[:len(written)-len(bytes.TrimLeft(written, ",: \t\r\n"))]
			written = slices.Concat(punctuation, encoded)
		}
		out = append(out, written...)
	}
}

func (m Masker) token(token json.Token) (masked string, changed bool) {
	switch value := token.(type) {
	case string:
		masked = m.Text(value)
		return masked, masked != value
	case json.Number:
		return Mask, m.Text(string(value)) == Mask
	}
	return "", false
}
