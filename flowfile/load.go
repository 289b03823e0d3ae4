package flowfile

import (
	"errors"

	"github.com/sluiceflow/sluice/flow"
)

type loader struct {
	project         *Project
	findings        *findings
	shownDir        string
	size, expansion int
}

func newLoader(dir, shownDir string, _ []*flow.Node) *loader {
	return &loader{project: &Project{Dir: dir}, shownDir: shownDir}
}

func (l *loader) load(Source, func(*projectSpec) []Source) (*Project, error) {
	return nil, errors.New("read project: this build cannot turn a project file into flows")
}

func (l *loader) readIncludes(*disk, *projectSpec) []Source { return nil }
