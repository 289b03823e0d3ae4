package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
)

const detachHelp = "print the run's id and return, without executing or waiting for any stage"

type runFlags struct {
	params []string
	id     string
	detach bool
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run FLOW",
		Short: "Run a flow and show its progress",
		Long: "Run a flow and show its progress.\n\n" +
			"Ctrl-C cancels the run and undoes it. A second Ctrl-C, or SIGTERM, leaves it to be resumed.",
		Args:              arguments(1, 1),
		ValidArgsFunction: firstOnly(a.completeFlows),
		RunE: func(command *cobra.Command, args []string) error {
			// A script's unset variable must not start a run that the id was there to prevent.
			if command.Flags().Changed("id") && flags.id == "" {
				return usage("--id is empty")
			}
			return a.run(command.Context(), args[0], flags)
		},
	}
	command.Flags().StringArrayVarP(&flags.params, "param", "p", nil, "a parameter, as `NAME=VALUE`; can be repeated")
	command.Flags().StringVar(&flags.id, "id", "", "the run's `ID`; if that run exists, attach to it or print its result")
	command.Flags().BoolVar(&flags.detach, "detach", false, detachHelp)
	completeFlag(command, "id", a.completeRuns)
	completeFlag(command, "param", a.completeParams)
	return command
}

func (a *app) run(ctx context.Context, name string, flags runFlags) error {
	signals, release := a.listen()
	defer release()
	s, err := a.newValidSession()
	if err != nil {
		return err
	}
	// A mistake matters only to a new run: one that exists has its flow and its parameters.
	params, mistake := s.project.params(name, flags.params)
	if flags.id != "" {
		mistake = errors.Join(mistake, flow.CheckID(flags.id))
	} else if mistake != nil {
		return usage("%w", mistake)
	}
	defer s.close()
	if err := s.open(ctx, false); err != nil {
		return err
	}
	// This worker never starts. It keeps the project's version for whichever one does.
	idle, err := worker.New(ctx, s.workerConfig())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return idle.Stop(ctx) })
	t := &attendant{session: s, engine: idle.Engine(), signals: signals, flow: name, id: flags.id, goal: flow.Success}

	existing, err := t.existing(ctx)
	if err == nil && existing == nil {
		if mistake != nil {
			return usage("%w", mistake)
		}
		existing, err = t.begin(ctx, params, flags.detach)
	}
	if err != nil {
		t.dismiss(ctx)
		return err
	}
	if existing != nil {
		a.note("Run %s exists, so no other is started. It keeps its own parameters.", t.id)
	}
	switch {
	case flags.detach:
		return t.detach(ctx)
	case existing != nil && existing.Status != flow.InProgress && t.standIn == nil:
		return t.conclude(existing)
	}
	if err := t.ensureWorker(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return t.attend()
}

// existing returns the report of the run that has the attendant's id, or nil.
func (t *attendant) existing(ctx context.Context) (*flow.Report, error) {
	if t.id == "" {
		return nil, nil
	}
	report, err := t.engine.Status(ctx, t.id)
	if err != nil || report.Status == flow.Unknown {
		return nil, err
	}
	if report.Flow != t.flow {
		return nil, fmt.Errorf("run %s: the id %s belongs to a run of the flow %s; choose another id", t.flow, t.id, report.Flow)
	}
	return report, nil
}

// begin starts the run. It returns a report only if someone else has just started one with that id.
func (t *attendant) begin(ctx context.Context, params flow.Params, detach bool) (*flow.Report, error) {
	if !detach {
		if err := t.ensureWorker(ctx); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var options []starter.Option
	if t.id != "" {
		options = append(options, starter.WithID(t.id))
	}
	engine := t.engine
	if t.standIn != nil {
		engine = t.standIn.Engine() // its runs begin without a trip through the task queue
	}
	err := uninterrupted(func(ctx context.Context) (err error) {
		t.id, err = engine.ExecuteAsync(ctx, t.flow, params, options...)
		return err
	})
	if errors.Is(err, starter.ErrAlreadyStarted) {
		return t.existing(ctx)
	}
	if err == nil && !detach {
		t.note("Started run %s", t.id)
	}
	return nil, err
}
