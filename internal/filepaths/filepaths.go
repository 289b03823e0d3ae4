// Package filepaths puts real paths in place of the stand-ins that a run's data holds for its files.
package filepaths

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// The first group keeps the match from starting at an escaped quote inside a string.
var standIn = regexp.MustCompile(`(^|[^\\])("` + workflows.FilePrefix + `(?:[^"\\]|\\.)*")`)

// Resolve returns a JSON value with each stand-in replaced by what locate returns for it.
func Resolve(value json.RawMessage, locate func(id, name string) (string, error)) (resolved json.RawMessage, err error) {
	if !bytes.Contains(value, []byte(workflows.FilePrefix)) {
		return value, nil
	}
	resolved = standIn.ReplaceAllFunc(value, func(match []byte) []byte {
		groups := standIn.FindSubmatch(match)
		var text string
		if json.Unmarshal(groups[2], &text) != nil {
			return match
		}
		id, name, _ := strings.Cut(strings.TrimPrefix(text, workflows.FilePrefix), "/")
		if store.CheckFile(id, name) != nil {
			return match
		}
		path, failed := locate(id, name)
		err = cmp.Or(err, failed)
		return append(bytes.Clone(groups[1]), Quote(path)...)
	})
	return resolved, err
}

// Quote returns a path as a JSON string.
func Quote(path string) string {
	quoted, _ := json.Marshal(path) // text always encodes
	return string(quoted)
}
