package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/graph"
	"github.com/sluiceflow/sluice/starter"
)

func (a *app) graphCommand() *cobra.Command {
	run, format := "", "mermaid"
	command := &cobra.Command{
		Use:               "graph {FLOW | --run RUN}",
		Short:             "Draw a flow, or a run with its statuses and its undo",
		Args:              arguments(0, 1),
		ValidArgsFunction: firstOnly(a.completeFlows),
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && run == "":
				return usage("name a flow, or a run with --run")
			case run == "":
				return a.drawFlow(args[0], format)
			}
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				report, err := a.knownRun(command.Context(), engine, run)
				if err != nil {
					return err
				}
				if len(args) == 1 && args[0] != report.Flow {
					return usage("%s is a run of the flow %s, not of %.200q", run, report.Flow, args[0])
				}
				return a.draw(graph.OfRun(report), format)
			})
		},
	}
	command.Flags().StringVar(&run, "run", "", "draw this `RUN`")
	addChoice(command, "format", &format, "the picture's format", "mermaid", "svg")
	completeFlag(command, "run", a.completeRuns)
	return command
}

func (a *app) drawFlow(name, format string) error {
	p, err := a.load()
	if err != nil {
		return err
	}
	shape, err := p.catalog.Shape(name)
	if err != nil {
		return usage("%w", err)
	}
	return a.draw(graph.OfFlow(shape), format)
}

func (a *app) draw(diagram graph.Diagram, format string) error {
	write := graph.Mermaid
	if format == "svg" {
		write = graph.SVG
	}
	var picture strings.Builder
	if err := write(&picture, diagram); err != nil {
		return err
	}
	return a.print(map[string]string{"format": format, "graph": picture.String()}, func(out *printer) { out.raw(picture.String()) })
}
