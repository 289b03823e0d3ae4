package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/starter"
)

const everyKind flow.ArrivalKind = "all"

func (a *app) filesCommand() *cobra.Command {
	var filter starter.FileFilter
	var since, until timeFlag
	kind := flow.FileArrival
	command := &cobra.Command{
		Use:   "files",
		Short: "List the files that have arrived, and where each is",
		Args:  arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if _, err := pattern.Compile(filter.Name); err != nil && filter.Name != "" {
				return usage("--name: %w", err)
			}
			filter.Since, filter.Until = since.at, until.at
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				return a.files(command.Context(), engine, filter, kind)
			})
		},
	}
	addChoice(command, "kind", &kind, "what to list", flow.FileArrival, flow.EventArrival, everyKind)
	addChoice(command, "state", &filter.State, "only in this state", flow.StateWaiting, flow.StateConsumed, flow.StateError)
	addChoice(command, "reason", &filter.Reason, "only errors with this reason",
		flow.ReasonUnexpected, flow.ReasonCancelled, flow.ReasonExpired, flow.ReasonFailed, flow.ReasonAbandoned,
		flow.ReasonDuplicate, flow.ReasonChanged, flow.ReasonUnreadable, flow.ReasonOrphaned)
	command.Flags().StringVar(&filter.Flow, "flow", "", "only in the queues of this `FLOW`")
	command.Flags().StringVar(&filter.Run, "run", "", "only those of this `RUN`")
	command.Flags().StringVar(&filter.Name, "name", "", "only names that match this `PATTERN`")
	command.Flags().Var(&since, "since", "only those added since then: a time, or a duration such as 2h or 7d before now")
	command.Flags().Var(&until, "until", "only those added before then")
	completeFlag(command, "flow", a.completeFlows)
	completeFlag(command, "run", a.completeRuns)
	command.AddCommand(
		a.showFileCommand(),
		a.changeFileCommand("cancel", "Move a waiting file to its flow's error queue", flow.StateWaiting, (*starter.Engine).CancelFile),
		a.changeFileCommand("requeue", "Route a file in an error queue afresh", flow.StateError, (*starter.Engine).RequeueFile),
		a.pruneCommand(),
	)
	return command
}

func (a *app) files(ctx context.Context, engine *starter.Engine, filter starter.FileFilter, kind flow.ArrivalKind) error {
	records, err := engine.Files(ctx, filter)
	if err != nil {
		return err
	}
	hiddenErrors := 0
	records = slices.DeleteFunc(records, func(record flow.Record) bool {
		hidden := kind != everyKind && record.Kind != kind
		if hidden && record.Kind == flow.EventArrival && record.State == flow.StateError {
			hiddenErrors++
		}
		return hidden
	})
	err = a.print(records, func(out *printer) { out.records(records...) })
	if hiddenErrors > 0 {
		a.note("The error queues also hold %s. See: %s", count(hiddenErrors, "event"), a.commandLine("files", "--kind", "event"))
	}
	return err
}

func (p *printer) records(records ...flow.Record) {
	p.table("None.", []string{"ID", "NAME", "STATE", "REASON", "FLOW", "RUN", "ADDED"}, rowsOf(records, func(record flow.Record) []string {
		return []string{record.ID, record.Name, string(record.State), string(record.Reason), record.Flow, record.Run, localTime(record.Added)}
	}))
}

func (a *app) showFileCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Tell one file's story",
		Args:              arguments(1, 1),
		ValidArgsFunction: firstOnly(a.completeFiles("")),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				story, err := engine.File(command.Context(), args[0])
				if err != nil {
					return err
				}
				return a.print(story, func(out *printer) { out.story(story) })
			})
		},
	}
}

func (p *printer) story(story *starter.Story) {
	size := ""
	if story.Kind == flow.FileArrival {
		size = count(int(story.Size), "byte")
	}
	for _, field := range [][2]string{
		{"ID", story.ID}, {"Name", story.Name}, {"Key", story.Key}, {"Data", string(story.Data)}, {"Inbox", story.Inbox},
		{"Added", localTime(story.Added)}, {"Size", size}, {"SHA-256", story.Digest}, {"Path", story.Path},
		{"State", string(story.State)}, {"Reason", string(story.Reason)}, {"Detail", story.Detail}, {"Original", story.Original},
		{"Flow", story.Flow}, {"Run", story.Run}, {"Stage", story.Stage},
	} {
		p.field(field[0], text.Line(field[1]))
	}
	if near := story.Nearest; near != nil {
		p.field("Nearest", fmt.Sprintf("%q, which %s expects", near.File+near.Event, strings.TrimSuffix(near.Flow+"/"+near.Stage, "/")))
	}
	var lines []string
	for _, chapter := range append(slices.Clip(story.Story), flow.Chapter{Since: story.Since, State: story.State, Reason: story.Reason, Run: story.Run}) {
		line := strings.TrimSpace(fmt.Sprintf("%s  %s %s", localTime(chapter.Since), chapter.State, chapter.Reason))
		if chapter.Run != "" {
			line += ", run " + text.Line(chapter.Run)
		}
		lines = append(lines, line)
	}
	p.field("Story", strings.Join(lines, "\n"))
}

type fileChange func(*starter.Engine, context.Context, string) (flow.Record, error)

func (a *app) changeFileCommand(name, help string, from flow.ArrivalState, change fileChange) *cobra.Command {
	return &cobra.Command{
		Use:               name + " ID",
		Short:             help,
		Args:              arguments(1, 1),
		ValidArgsFunction: firstOnly(a.completeFiles(from)),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				record, err := change(engine, command.Context(), args[0])
				if err != nil {
					return err
				}
				return a.print(record, func(out *printer) { out.records(record) })
			})
		},
	}
}

func (a *app) pruneCommand() *cobra.Command {
	var before timeFlag
	_ = before.Set("30d") // a valid duration
	var dryRun bool
	command := &cobra.Command{
		Use:   "prune",
		Short: "Delete the bytes of old files that are done with",
		Long: "Delete the bytes of old files that are done with: those of runs that succeeded, and\n" +
			"those whose error record has been dropped. A file in any queue is never deleted.",
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				pruned, trouble := engine.PruneFiles(command.Context(), before.at, dryRun)
				if trouble != nil && len(pruned) == 0 {
					return trouble
				}
				if err := a.printPruned(pruned, dryRun); err != nil {
					return err
				}
				return trouble
			})
		},
	}
	command.Flags().Var(&before, "older-than", "only files that arrived before then: a duration before now, or a time")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list the files and delete nothing")
	return command
}

func (a *app) printPruned(pruned []flow.Arrival, dryRun bool) error {
	err := a.print(pruned, func(out *printer) {
		out.table("Nothing to prune.", []string{"ID", "NAME", "ADDED"}, rowsOf(pruned, func(file flow.Arrival) []string {
			return []string{file.ID, file.Name, localTime(file.Added)}
		}))
	})
	if len(pruned) > 0 && dryRun {
		a.note("Would delete %s.", count(len(pruned), "file"))
	} else if len(pruned) > 0 {
		a.note("Deleted %s.", count(len(pruned), "file"))
	}
	return err
}
