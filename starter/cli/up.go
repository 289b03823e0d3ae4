package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/starter/cli/internal/telemetry"
	"github.com/sluiceflow/sluice/worker"
)

const defaultGrace = 30 * time.Second

type upFlags struct {
	taskQueues      []string
	grace           durationFlag
	metrics, traces string
}

func (a *app) upCommand() *cobra.Command {
	flags := upFlags{grace: durationFlag(defaultGrace)}
	command := &cobra.Command{
		Use:   "up",
		Short: "Serve the project until stopped",
		Long: "Serve the project until stopped: run stages, watch inboxes, keep schedules and sweep.\n\n" +
			"It prints a line that starts with \"ready\" once it takes work, and reloads the project when it changes.\n" +
			"Ctrl-C or SIGTERM lets running stages finish for the grace period, and undoes nothing.",
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error { return a.up(command.Context(), flags) },
	}
	command.Flags().StringSliceVar(&flags.taskQueues, "task-queue", nil,
		"serve only the task queue with this `NAME`; can be repeated; \"default\" is the runs themselves and all other stages")
	command.Flags().Var(&flags.grace, "grace", "how long running stages can go on after a signal")
	command.Flags().StringVar(&flags.metrics, "metrics", "", "serve /metrics and /healthz at `[HOST:]PORT`; a bare port is on loopback")
	command.Flags().StringVar(&flags.traces, "traces", "", "send traces to the OTLP collector at this `URL` (default $OTEL_EXPORTER_OTLP_ENDPOINT)")
	return command
}

// readiness is what up says once it takes work.
type readiness struct {
	Ready    bool   `json:"ready"`
	Project  string `json:"project"`
	UI       string `json:"ui,omitempty"`
	Temporal string `json:"temporal"`
	Metrics  string `json:"metrics,omitempty"`
}

func (a *app) up(ctx context.Context, flags upFlags) error {
	signals, release := a.listen()
	defer release()
	s, err := a.newValidSession()
	if err != nil {
		return err
	}
	if err := s.checkTaskQueues(flags.taskQueues); err != nil {
		return err
	}
	s.noteWarnings(s.project)
	defer s.close()
	monitor, err := telemetry.Open(ctx, telemetry.Config{
		Metrics: flags.metrics, Traces: flags.traces, Service: a.Name, Version: a.version(), Logger: a.logger,
	})
	if errors.Is(err, telemetry.ErrBadSetting) {
		return usage("%w", err)
	} else if err != nil {
		return err
	}
	s.closers = append(s.closers, monitor.Close)
	if err := s.open(ctx, true); err != nil {
		return err
	}
	config := s.workerConfig()
	config.TaskQueues, config.Temporal.Identity = flags.taskQueues, upIdentity()
	config.Report = &flow.Format{}
	monitor.Instrument(&config.Temporal)
	w, err := worker.New(ctx, config)
	if err != nil {
		return err
	}
	withdraw, err := s.serve(ctx, w, flags.taskQueues, monitor)
	if err == nil {
		<-signals
		// A waiting run command takes over from here.
		withdraw()
	}
	monitor.SetHealth(func(context.Context) error { return errors.New("stopping") })
	grace, cancel := context.WithTimeout(context.Background(), time.Duration(flags.grace))
	defer cancel()
	return errors.Join(err, a.drain(grace, w, signals, ""))
}

func (s *session) checkTaskQueues(taskQueues []string) error {
	known := append(s.project.catalog.TaskQueues(), names.DefaultTaskQueue)
	for _, taskQueue := range taskQueues {
		if err := flow.CheckID(taskQueue); err != nil {
			return usage("--task-queue: %w", err)
		}
		// Runs in flight can still need the queue of a stage that has been removed.
		if !slices.Contains(known, taskQueue) {
			s.note("No stage asks for the task queue %s. The project has: %s", taskQueue, strings.Join(known, ", "))
		}
	}
	return nil
}

// serve starts the worker and makes that known.
func (s *session) serve(ctx context.Context, w *worker.Worker, taskQueues []string, monitor *telemetry.Monitor) (withdraw func(), err error) {
	if err := w.Start(ctx); err != nil {
		return nil, err
	}
	if withdraw, err = s.announce(taskQueues); err != nil {
		return nil, err
	}
	monitor.SetHealth(func(ctx context.Context) error {
		if _, err := w.Engine().Client().CheckHealth(ctx, &client.CheckHealthRequest{}); err != nil {
			return errors.New("no answer from Temporal")
		}
		return nil
	})
	ready := readiness{Ready: true, Project: s.settings.Name, Temporal: s.temporal.HostPort, Metrics: monitor.MetricsURL()}
	if s.server != nil {
		ready.UI = s.server.UIURL()
	}
	if err := s.printReady(ready); err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

func (a *app) printReady(ready readiness) error {
	if a.json {
		return writeJSON(a.out, ready, "")
	}
	line := "ready"
	for _, field := range [][2]string{{"project", shellescape.Quote(ready.Project)}, {"ui", ready.UI}, {"temporal", ready.Temporal}, {"metrics", ready.Metrics}} {
		if field[1] != "" {
			line += fmt.Sprintf(" %s=%s", field[0], field[1])
		}
	}
	return a.print(nil, func(out *printer) { out.line("%s", line) })
}
