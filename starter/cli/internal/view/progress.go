package view

import (
	"strings"
	"sync"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

const redrawEvery = 200 * time.Millisecond

// Progress shows a live run: as a picture on a terminal, and otherwise as a line for each change.
type Progress struct {
	screen *Screen
	// reports is nil unless there is a picture.
	reports chan *flow.Report
	drawing sync.WaitGroup
	// told holds the last line about each stage, by its path.
	told map[string]string
}

// NewProgress shows nothing until the first report.
func NewProgress(screen *Screen) *Progress {
	p := &Progress{screen: screen, told: map[string]string{}}
	if _, isTerminal := TerminalOf(screen.out); isTerminal && !dumb() {
		p.reports = make(chan *flow.Report)
		p.drawing.Go(p.keepDrawing)
	}
	return p
}

// Show takes the run's latest report.
func (p *Progress) Show(report *flow.Report) {
	if p.reports != nil {
		p.reports <- report
		return
	}
	var lines strings.Builder
	p.tell(&lines, report.Stages, "")
	_, _ = p.screen.Write([]byte(lines.String())) // a run does not depend on its progress being told
}

// Close removes the picture.
func (p *Progress) Close() {
	if p.reports != nil {
		close(p.reports)
		p.drawing.Wait()
	}
}

func (p *Progress) keepDrawing() {
	defer p.screen.show("")
	report, open := <-p.reports
	var rows []row
	for height := 0; open; {
		terminal, _ := TerminalOf(p.screen.out)
		if terminal.Height != height {
			// One line is the heading, one the cursor's, and one keeps the last message in sight.
			height, rows = terminal.Height, fold(report, max(terminal.Height-3, 1))
		}
		now := time.Now()
		heading := text.Line(report.Flow + "  " + string(report.Status))
		if !report.Started.IsZero() {
			heading += "  " + Duration(now.Sub(report.Started))
		}
		p.screen.show(terminal.line("", heading) + terminal.draw(rows, now))
		select {
		case report, open = <-p.reports:
			height = 0
		case <-time.After(redrawEvery):
		}
	}
}

func (p *Progress) tell(lines *strings.Builder, stages []*flow.StageReport, parent string) {
	for _, stage := range stages {
		if stage.Status == flow.Pending {
			continue
		}
		path := parent + title(stage)
		_, state, _ := look(stage)
		if line := strings.TrimSpace(path + " " + state + " " + remark(stage, false)); line != p.told[path] {
			p.told[path] = line
			lines.WriteString(text.Line(line) + "\n")
		}
		for i, child := range stage.Stages {
			// The count of a for_each speaks for the items that go well.
			if stage.Type != flow.KindForEach || child.Status == flow.Failed || child.Status == flow.CancellationFailed {
				p.tell(lines, stage.Stages[i:i+1], path+"/")
			}
		}
	}
}
