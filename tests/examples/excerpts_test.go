package examples_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// block is a fenced block of a Markdown page. A comment in the line above it
// can say that it is "from" a file of the repository, or that a reader must "save" it.
type block struct{ directive, path, language, text string }

func blocks(page string) (found []block) {
	fence := regexp.MustCompile("(?ms)^(?:<!-- (from|save) (\\S+) -->\n)?```(\\w*)\n(.*?)^```$")
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		found = append(found, block{match[1], match[2], match[3], match[4]})
	}
	return found
}

func TestCodeInPagesIsThatOfTheExamples(t *testing.T) {
	indent := regexp.MustCompile(`(?m)^\t+`)
	for _, page := range []string{"docs/go-api.md", "docs/testing.md"} {
		found := blocks(read(t, root, page))
		require.NotEmpty(t, found)
		for _, b := range found {
			if b.language != "go" && b.language != "yaml" {
				continue
			}
			require.Equal(t, "from", b.directive, "%s does not say where this is from:\n%s", page, b.text)
			source := indent.ReplaceAllString(read(t, root, b.path), "")
			require.True(t, strings.Contains(source, indent.ReplaceAllString(b.text, "")), "%s shows what %s does not hold:\n%s", page, b.path, b.text)
		}
	}
}
