// Package docs checks what all pages have in common. The examples of a page are run beside the tests of its subject.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flowfile"
)

const root = "../../"

var (
	link      = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
	project   = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	code      = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
)

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, glob := range []string{"*.md", "docs/*.md", "examples/*/README.md"} {
		paths, err := filepath.Glob(root + glob)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			texts[filepath.Clean(path)] = string(content)
		}
	}
	return texts
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "a link in %s", path)
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(all[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			if match[2] != "" {
				assert.Contains(t, anchors, match[2], "a link in %s to %s", path, target)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	all := pages(t)
	for path := range all {
		if name, inDocs := strings.CutPrefix(path, root+"docs/"); inDocs {
			assert.True(t, strings.Contains(all[root+"README.md"], "(docs/"+name+")"), name)
		}
	}
}

func TestProjectsInThePagesAreValid(t *testing.T) {
	all := pages(t)
	for _, page := range []string{"README.md", "docs/inboxes.md"} {
		examples := project.FindAllStringSubmatch(all[root+page], -1)
		require.NotEmpty(t, examples, page)
		for _, example := range examples {
			_, err := flowfile.LoadSources(t.TempDir(), []flowfile.Source{{Path: "sluice.yaml", Content: []byte(example[1])}})
			assert.NoError(t, err, page)
		}
	}
}
