// Package filepaths puts real paths in place of the stand-ins that a run's data holds for its files.
package filepaths

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// Resolve returns a JSON value with each stand-in replaced by what locate returns for it.
// Every command of a run gets all of its data, so this looks only at the strings that begin like a stand-in.
func Resolve(value json.RawMessage, locate func(id, name string) (string, error)) (json.RawMessage, error) {
	var resolved []byte
	for rest := []byte(value); ; {
		start := bytes.Index(rest, []byte(`"`+workflows.FilePrefix))
		if start < 0 && resolved == nil {
			return value, nil
		} else if start < 0 {
			return append(resolved, rest...), nil
		}
		end := start + 1
		for ; end < len(rest)-1 && rest[end] != '"'; end++ {
			if rest[end] == '\\' {
				end++
			}
		}
		end = min(end+1, len(rest))
		replacement := rest[start:end]
		// After a backslash, the quote is inside a string and begins none.
		if id, name, ok := parse(replacement); ok && (start == 0 || rest[start-1] != '\\') {
			path, err := locate(id, name)
			if err != nil {
				return nil, err
			}
			replacement = []byte(Quote(path))
		}
		if resolved == nil {
			resolved = make([]byte, 0, 2*len(value))
		}
		resolved, rest = append(append(resolved, rest[:start]...), replacement...), rest[end:]
	}
}

func parse(quoted []byte) (id, name string, ok bool) {
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return "", "", false
	}
	id, name, _ = strings.Cut(strings.TrimPrefix(text, workflows.FilePrefix), "/")
	return id, name, store.CheckFile(id, name) == nil
}

// Quote returns a path as a JSON string.
func Quote(path string) string {
	quoted, _ := json.Marshal(path) // text always encodes
	return string(quoted)
}
