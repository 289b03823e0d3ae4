package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/starter/cli/internal/view"
)

// maxTreeLines is the length past which a report on a terminal is folded.
const maxTreeLines = 60

func (a *app) statusCommand() *cobra.Command {
	var following bool
	command := &cobra.Command{
		Use:               "status RUN",
		Short:             "Show a run and its stages",
		Args:              arguments(1, 1),
		ValidArgsFunction: firstOnly(a.completeRuns),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				return a.status(command.Context(), engine, args[0], following)
			})
		},
	}
	command.Flags().BoolVar(&following, "follow", false, "show the run's progress until it ends")
	return command
}

func (a *app) status(ctx context.Context, engine *starter.Engine, id string, following bool) error {
	report, err := engine.Status(ctx, id)
	if err == nil && following && report.Status == flow.InProgress {
		report, err = a.showUntilEnded(ctx, engine, report)
	}
	if err != nil {
		return err
	}
	if err := a.printReport(report); err != nil || report.Status != flow.Unknown {
		return err
	}
	return a.unknownRun(id)
}

func (a *app) showUntilEnded(ctx context.Context, engine *starter.Engine, report *flow.Report) (*flow.Report, error) {
	progress := view.NewProgress(a.screen)
	defer progress.Close()
	updates, latest := follow(ctx, engine, report.ID), update{report: report}
	for !latest.isLast() {
		progress.Show(latest.report)
		select {
		case latest = <-updates:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return latest.report, latest.err
}

// update is news of a run that is being followed.
type update struct {
	report *flow.Report
	err    error
}

func (u update) isLast() bool { return u.err != nil || u.report.Status != flow.InProgress }

// follow reads in the background, since a long history takes seconds and a signal must not wait for that.
func follow(ctx context.Context, engine *starter.Engine, id string) <-chan update {
	updates := make(chan update)
	go func() {
		for report, err := range engine.Follow(ctx, id) {
			select {
			case updates <- update{report, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return updates
}

func (a *app) printReport(report *flow.Report) error {
	err := a.print(report, func(out *printer) {
		if terminal, ok := view.TerminalOf(a.out); ok {
			out.raw(terminal.Tree(report, maxTreeLines))
		} else {
			out.raw(report.String())
		}
		out.summary(report)
	})
	if !a.json {
		a.advise(report)
	}
	return err
}

func (p *printer) summary(report *flow.Report) {
	p.field("Run", text.Line(report.ID))
	p.field("Flow", report.Flow)
	p.field("Params", glimpse(report.Params))
	p.field("Data", glimpse(report.Data))
	for i, attempt := range report.Attempts {
		cause, _, _ := strings.Cut(attempt.Error, "\n")
		p.field("Earlier", fmt.Sprintf("attempt %d ended %s at %s: %s", i+1, attempt.Status, localTime(attempt.Ended), cause))
	}
	for _, file := range report.Files {
		p.field("File", text.Line(file.Name+" ("+file.ID+")"))
	}
	for _, stage := range report.All() {
		// A cascade lacks what its children do.
		if stage.WaitingFor != "" && (stage.Type != flow.KindWait || len(stage.Stages) == 0) {
			p.field("Waiting", text.Line(stage.ID+" for "+stage.WaitingFor))
		}
	}
	if !report.Started.IsZero() {
		p.field("Started", localTime(report.Started)+", "+took(report.Started, report.Ended))
	}
	p.field("Status", string(report.Status))
	p.field("Error", report.Error)
}

// glimpse is the start of the values. The JSON report has them all.
func glimpse(values flow.Data) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+"="+text.Cut(string(values[key]), 80))
	}
	return text.Line(text.Cut(strings.Join(pairs, " "), 240))
}

func took(started, ended time.Time) string {
	if ended.IsZero() {
		return view.Duration(time.Since(started)) + " ago"
	}
	return "took " + view.Duration(ended.Sub(started))
}

// advise names the next command for a run that needs one.
func (a *app) advise(report *flow.Report) {
	switch report.Status {
	case flow.Failed:
		a.note("To go on from the failed stage: %s\nTo undo the run: %s", a.commandLine("retry", report.ID), a.commandLine("cancel", report.ID))
	case flow.CancellationFailed:
		a.note("To repeat the undos that failed: %s", a.commandLine("retry", report.ID))
	}
}
