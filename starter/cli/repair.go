package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/worker"
)

func (a *app) retryCommand() *cobra.Command {
	return a.repairCommand(&cobra.Command{
		Use:   "retry RUN",
		Short: "Continue a failed run or a failed undo",
		Long: "Continue a failed run or a failed undo.\n\n" +
			"A FAILED run goes on from the stage that failed, a CANCELLATION_FAILED one repeats\n" +
			"the undos that failed, and a CANCELLED one starts over.",
	}, func(ctx context.Context, t *attendant, status flow.Status) error {
		if t.goal = flow.Success; status == flow.CancellationFailed {
			t.goal, t.undoing = flow.Cancelled, true
		}
		return t.engine.Retry(ctx, t.id)
	})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.repairCommand(&cobra.Command{
		Use:   "cancel RUN",
		Short: "Undo a live or failed run",
	}, func(ctx context.Context, t *attendant, _ flow.Status) error {
		t.goal, t.undoing = flow.Cancelled, true
		return t.engine.Cancel(ctx, t.id)
	})
}

// repairCommand completes a command that makes a request about a run, and then attends to the run.
func (a *app) repairCommand(command *cobra.Command, request func(context.Context, *attendant, flow.Status) error) *cobra.Command {
	detach := command.Flags().Bool("detach", false, detachHelp)
	command.Args, command.ValidArgsFunction = arguments(1, 1), firstOnly(a.completeRuns)
	command.RunE = func(command *cobra.Command, args []string) error {
		signals, release := a.listen()
		defer release()
		ctx := command.Context()
		return a.withEngine(ctx, func(s *session, engine *starter.Engine) error {
			if s.invalid != nil {
				if served, err := s.served(ctx, engine, names.DefaultTaskQueue); err != nil || !served {
					return s.invalid
				}
			}
			before, err := a.knownRun(ctx, engine, args[0])
			if err != nil {
				return err
			}
			t := &attendant{session: s, engine: engine, signals: signals, flow: before.Flow, id: args[0]}
			// The request comes before the worker, so that a cancelled run begins no further stage.
			if err := request(ctx, t, before.Status); err != nil {
				return err
			}
			switch {
			case *detach:
				return t.detach(ctx)
			case before.Status == t.goal:
				return t.conclude(before)
			}
			if err := t.ensureWorker(ctx); err != nil && ctx.Err() == nil {
				return err
			}
			return t.attend()
		})
	}
	return command
}

func (a *app) knownRun(ctx context.Context, engine *starter.Engine, id string) (*flow.Report, error) {
	report, err := engine.Status(ctx, id)
	if err == nil && report.Status == flow.Unknown {
		return nil, a.unknownRun(id)
	}
	return report, err
}

func (a *app) unknownRun(id string) error {
	return fmt.Errorf("%w: %.200q; see: %s", starter.ErrUnknownRun, id, a.commandLine("list"))
}

func (a *app) sweepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sweep",
		Short: "Make one repair pass now",
		Args:  arguments(0, 0),
		RunE:  func(command *cobra.Command, _ []string) error { return a.sweep(command.Context()) },
	}
}

func (a *app) sweep(ctx context.Context) error {
	s, err := a.newValidSession()
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.open(ctx, false); err != nil {
		return err
	}
	w, err := worker.New(ctx, s.workerConfig())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return w.Stop(ctx) })
	repairs, trouble := w.Sweep(ctx)
	if trouble != nil && len(repairs) == 0 {
		return trouble
	}
	err = a.print(repairs, func(out *printer) {
		out.table("Nothing needed repair.", []string{"RULE", "RUN", "STAGE", "FILE", "REPAIR"}, rowsOf(repairs, repairRow))
	})
	if err != nil {
		return err
	}
	return trouble
}

func repairRow(repair sweep.Repair) []string {
	return []string{string(repair.Rule), repair.Run, repair.Stage, repair.File, repair.Action}
}
