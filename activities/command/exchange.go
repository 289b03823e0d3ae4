package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluiceflow/sluice/flow"
)

// exchange is the private folder with one call's SLUICE_CONTEXT and SLUICE_OUTPUT.
type exchange struct{ dir string }

func tempPrefix(unique string) string {
	prefix := filepath.Join(os.TempDir(), "sluice-"+unique+"-")
	if absolute, err := filepath.Abs(prefix); err == nil {
		return absolute
	}
	return prefix
}

func newExchange(prefix string, ctx *flow.Context) (exchange, error) {
	params, err := ctx.Params().All()
	if err != nil {
		return exchange{}, err
	}
	data, err := ctx.Data().All()
	if err != nil {
		return exchange{}, err
	}
	content, err := json.Marshal(map[string]flow.Data{"params": params, "data": data})
	if err != nil {
		return exchange{}, err
	}
	// A full disk is no failure of the stage's, and would fail its undo too.
	for told := false; ; told = true {
		files, err := createExchange(prefix, content)
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return files, err
		}
		if !told {
			ctx.Logger.Error("the disk is full; the command starts when there is room", "cause", err)
		}
		select {
		case <-ctx.Done():
			return exchange{}, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func createExchange(prefix string, content []byte) (exchange, error) {
	dir, err := os.MkdirTemp(filepath.Split(prefix))
	if err != nil {
		return exchange{}, err
	}
	files := exchange{dir}
	if err := errors.Join(os.WriteFile(files.context(), content, 0o600), os.WriteFile(files.output(), nil, 0o600)); err != nil {
		files.remove()
		return exchange{}, err
	}
	return files, nil
}

func (e exchange) context() string { return filepath.Join(e.dir, "context.json") }
func (e exchange) output() string  { return filepath.Join(e.dir, "output.json") }

// remove leaves what it cannot remove to the watchdog.
func (e exchange) remove() { _ = os.RemoveAll(e.dir) }

func (e exchange) readOutput() (flow.Data, error) {
	content, err := readBounded(e.output())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var output flow.Data
	if err == nil {
		output, err = parseOutput(content)
	}
	if err != nil {
		return nil, fmt.Errorf("read SLUICE_OUTPUT: %w", err)
	}
	return output, nil
}

func readBounded(path string) ([]byte, error) {
	// Without O_NONBLOCK, a named pipe in the file's place would hang the stage.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > flow.MaxContext:
		return nil, &flow.Failure{Type: flow.FailureLimit, Message: fmt.Sprintf(
			"it is %d bytes, over the limit of %d; write large results to a file and output its path", info.Size(), flow.MaxContext)}
	}
	return io.ReadAll(io.LimitReader(file, flow.MaxContext))
}

// parseOutput reads a JSON object, or several that were appended to one another.
func parseOutput(content []byte) (flow.Data, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || !utf8.Valid(content) || bytes.Contains(content, []byte{0}) {
		return nil, errors.New("it is not UTF-8 text; write it as UTF-8")
	}
	output := flow.Data{}
	objects := json.NewDecoder(bytes.NewReader(content))
	for {
		start := objects.InputOffset()
		var object json.RawMessage
		switch err := objects.Decode(&object); {
		case errors.Is(err, io.EOF):
			return output, nil
		case err != nil:
			return nil, syntaxFailure(content, int(start))
		case object[0] != '{':
			return nil, errors.New(`it must be a JSON object, such as {"rows": 3}`)
		}
		if err := json.Unmarshal(object, &output); err != nil {
			return nil, err
		}
	}
}

// syntaxFailure names the place of the mistake in the value that begins at start.
// It quotes no more than one character of the output, which may hold a secret.
func syntaxFailure(content []byte, start int) error {
	err := json.Unmarshal(content[start:], new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		start += int(syntax.Offset)
	}
	if err != nil && err.Error() == "unexpected end of JSON input" {
		return errors.New("bad JSON: unexpected end; a closing quote or bracket is missing")
	}
	before := content[:min(start, len(content))]
	line, column := bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("bad JSON at line %d, column %d: %v; %s", line, column, err, syntaxHint(before))
}

// syntaxHint guesses the cause from the text up to and including the character that JSON refused.
func syntaxHint(before []byte) string {
	switch string(before[max(0, len(before)-1):]) {
	case "}", "]", ",":
		return "a value is missing, or a comma is one too many"
	case "/", "#", "`":
		return "JSON has no comments or Markdown fences"
	case "N", "I":
		return "JSON has no NaN, Infinity or None; write null"
	case "\n", "\t", "\r":
		return "a line break or a tab inside text must be escaped"
	default:
		return "keys, text, dates and numbers with a leading zero need straight double quotes"
	}
}
