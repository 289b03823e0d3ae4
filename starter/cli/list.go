package cli

import (
	"context"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/starter/cli/internal/view"
)

const defaultPageSize = 50

func (a *app) listCommand() *cobra.Command {
	var filter starter.Filter
	var since, until timeFlag
	var limit, page int
	command := &cobra.Command{
		Use:   "list",
		Short: "List runs: the live ones, then those that ended last",
		Args:  arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if limit < 0 || page < 1 || limit > math.MaxInt32 || page > math.MaxInt32 {
				return usage("--limit is a number of runs from 0, and --page counts from 1")
			}
			if err := flow.CheckID(filter.Flow); err != nil && filter.Flow != "" {
				return usage("--flow: %w", err)
			}
			// A script gets every run unless it asks for pages.
			_, onTerminal := view.TerminalOf(a.out)
			if !command.Flags().Changed("limit") && (onTerminal && !a.json || command.Flags().Changed("page")) {
				limit = defaultPageSize
			}
			filter.Since, filter.Until = since.at, until.at
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				return a.list(command.Context(), engine, filter, limit, page)
			})
		},
	}
	command.Flags().StringVar(&filter.Flow, "flow", "", "only runs of this `FLOW`")
	addChoice(command, "status", &filter.Status, "only runs with this status",
		flow.InProgress, flow.Success, flow.Failed, flow.Cancelled, flow.CancellationFailed)
	command.Flags().Var(&since, "since", "only runs started since then: a time, or a duration such as 2h or 7d before now")
	command.Flags().Var(&until, "until", "only runs started before then")
	command.Flags().IntVar(&limit, "limit", 0, "`N` runs a page, 0 for all (default 50 on a terminal or with --page, else all)")
	command.Flags().IntVar(&page, "page", 1, "show page `N`")
	completeFlag(command, "flow", a.completeFlows)
	return command
}

func (a *app) list(ctx context.Context, engine *starter.Engine, filter starter.Filter, limit, page int) error {
	runs, skip, more := []starter.Summary{}, (page-1)*limit, false
	for run, err := range engine.List(ctx, filter) {
		if err != nil {
			return err
		}
		if more = limit > 0 && len(runs) == limit; more || limit == 0 && page > 1 {
			break
		}
		if skip--; skip < 0 {
			runs = append(runs, run)
		}
	}
	err := a.print(runs, func(out *printer) {
		out.table("No runs.", []string{"ID", "FLOW", "STATUS", "STARTED", "TOOK", "ATTEMPTS"}, rowsOf(runs, runRow))
	})
	if more {
		a.note("There are more: add --page %d", page+1)
	}
	return err
}

func runRow(run starter.Summary) []string {
	duration := ""
	if !run.Ended.IsZero() {
		duration = view.Duration(run.Ended.Sub(run.Started))
	}
	return []string{run.ID, run.Flow, string(run.Status), localTime(run.Started), duration, strconv.Itoa(run.Attempts)}
}
