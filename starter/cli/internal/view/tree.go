package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

// The ANSI codes of the colours.
const (
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

const (
	barWidth     = 20
	maxNameWidth = 40
)

// Tree draws a run's stages in at most maxLines lines. What is done or has yet to begin is folded as need be.
func (t Terminal) Tree(report *flow.Report, maxLines int) string {
	return t.draw(fold(report, maxLines), time.Now())
}

func (t Terminal) draw(rows []row, now time.Time) string {
	names, nameWidth, stateWidth := make([]string, len(rows)), 0, 0
	for i, r := range rows {
		if r.stage != nil {
			mark, state, _ := look(r.stage)
			names[i] = runewidth.Truncate(t.indent(r.depth)+mark+" "+text.Line(title(r.stage)), max(maxNameWidth, t.Width/2), "…")
			nameWidth, stateWidth = max(nameWidth, runewidth.StringWidth(names[i])), max(stateWidth, len(state))
		}
	}
	var out strings.Builder
	for i, r := range rows {
		if r.stage == nil {
			out.WriteString(t.line(faint, t.indent(r.depth)+r.note))
			continue
		}
		_, state, colour := look(r.stage)
		out.WriteString(t.line(colour, fmt.Sprintf("%s  %-*s  %6s  %s",
			runewidth.FillRight(names[i], nameWidth), stateWidth, state, elapsed(r.stage, now), text.Line(remark(r.stage, true)))))
	}
	return out.String()
}

func (t Terminal) indent(depth int) string { return strings.Repeat("  ", min(depth, t.Width/8)) }

// line keeps clear of the last column, where terminals differ in when they wrap.
func (t Terminal) line(colour, safe string) string {
	safe = runewidth.Truncate(strings.TrimRight(safe, " "), t.Width-1, "…")
	if t.Colour && colour != "" {
		return "\x1b[" + colour + "m" + safe + "\x1b[0m\n"
	}
	return safe + "\n"
}

func title(stage *flow.StageReport) string {
	if stage.Hook != "" {
		return string(stage.Hook) + ":" + stage.ID
	}
	return stage.ID
}

func look(stage *flow.StageReport) (mark, state, colour string) {
	if stage.Undoing {
		return "↺", "UNDOING", yellow
	}
	switch state = string(stage.Status); stage.Status {
	case flow.Success, flow.Recovered:
		return "✓", state, green
	case flow.Failed, flow.CancellationFailed:
		return "✗", state, red
	case flow.Cancelled:
		return "↺", state, yellow
	case flow.InProgress:
		return "▸", state, cyan
	case flow.Waiting:
		return "◷", state, cyan
	default:
		return "·", state, faint
	}
}

func elapsed(stage *flow.StageReport, now time.Time) string {
	switch {
	case stage.Started.IsZero() || stage.Status == flow.Skipped:
		return ""
	case stage.Status.Live():
		return Duration(now.Sub(stage.Started))
	case stage.Ended.IsZero():
		return ""
	default:
		return Duration(stage.Ended.Sub(stage.Started))
	}
}

// remark is the stage's error, what it waits for, or the progress of its items. It is not escaped.
func remark(stage *flow.StageReport, withBar bool) string {
	switch {
	case stage.Error != "":
		firstLine, _, _ := strings.Cut(stage.Error, "\n")
		return text.Cut(firstLine, 300)
	case stage.WaitingFor != "":
		return "for " + text.Cut(stage.WaitingFor, 300)
	case stage.Type != flow.KindForEach || len(stage.Stages) == 0:
		return ""
	}
	done, undone, failed, total := 0, 0, 0, len(stage.Stages)
	for _, item := range stage.Stages {
		if item.Status.Succeeded() || item.Status == flow.Skipped && stage.Status.Succeeded() {
			done++
		} else if item.Status == flow.Failed || item.Status == flow.CancellationFailed {
			failed++
		} else if item.Status == flow.Cancelled {
			undone++
		}
	}
	progress := fmt.Sprintf("%d/%d", done, total)
	if undone > 0 {
		progress += fmt.Sprintf(", %d undone", undone)
	}
	if failed > 0 {
		progress += fmt.Sprintf(", %d failed", failed)
	}
	if !withBar {
		return progress
	}
	filled := barWidth * done / total
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + progress
}

// Duration spells a length of time in two units at most.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
	}
}
