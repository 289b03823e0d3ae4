package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/activities/stagelog"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/starter/cli/internal/view"
	"github.com/sluiceflow/sluice/workflows"
)

func (a *app) logsCommand() *cobra.Command {
	var following bool
	command := &cobra.Command{
		Use:               "logs RUN [STAGE]",
		Short:             "Print the output of each attempt of a run's stages",
		Args:              arguments(1, 2),
		ValidArgsFunction: firstOnly(a.completeRuns),
		RunE: func(command *cobra.Command, args []string) error {
			id, stage := args[0], strings.Join(args[1:], "")
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				outputs := engine.Logs(command.Context(), id, stage, following)
				if a.json {
					return a.logsAsJSON(outputs, following)
				}
				printed, err := a.logsAsText(outputs)
				if err != nil || printed {
					return err
				}
				return a.explainSilence(command.Context(), engine, id, stage)
			})
		},
	}
	command.Flags().BoolVar(&following, "follow", false, "go on printing until the run ends")
	return command
}

type logEntry struct {
	stagelog.Attempt
	Output string `json:"output"`
}

// logsAsJSON prints an array, or while following one object a line.
func (a *app) logsAsJSON(outputs iter.Seq2[starter.Output, error], following bool) error {
	entries := []logEntry{}
	for output, err := range outputs {
		if entry := (logEntry{output.Attempt, string(output.Bytes)}); err == nil && following {
			err = writeJSON(a.out, entry, "")
		} else {
			entries = append(entries, entry)
		}
		if err != nil {
			return err
		}
	}
	if following {
		return nil
	}
	return writeJSON(a.out, entries, "  ")
}

func (a *app) logsAsText(outputs iter.Seq2[starter.Output, error]) (printed bool, err error) {
	_, onTerminal := view.TerminalOf(a.out)
	heading, lineEnd := "", ""
	for output, err := range outputs {
		if err != nil {
			return false, err
		}
		piece := string(output.Bytes)
		if onTerminal {
			piece = text.Block(piece)
		}
		if next := logHeading(output.Attempt); next != heading {
			heading, piece = next, lineEnd+next+piece
		}
		if lineEnd = "\n"; strings.HasSuffix(piece, "\n") {
			lineEnd = ""
		}
		if _, err := io.WriteString(a.out, piece); err != nil {
			return false, err
		}
	}
	if onTerminal {
		_, err = io.WriteString(a.out, lineEnd)
	}
	return heading != "", err
}

func logHeading(attempt stagelog.Attempt) string {
	about := fmt.Sprintf("attempt %d", attempt.Attempt)
	if attempt.Method != workflows.MethodExecute {
		about = attempt.Method + ", " + about
	}
	if attempt.Round > 0 {
		about += fmt.Sprintf(", retry %d of the run", attempt.Round)
	}
	return text.Line(fmt.Sprintf("==> %s (%s) %s", attempt.Stage, about, localTime(attempt.Started))) + "\n"
}

// explainSilence tells a misspelt stage from one that printed nothing.
func (a *app) explainSilence(ctx context.Context, engine *starter.Engine, id, stage string) error {
	if stage != "" {
		report, err := engine.Status(ctx, id)
		if err != nil {
			return err
		}
		if report.Stage(stage[strings.LastIndexAny(stage, "/:")+1:]) == nil {
			return fmt.Errorf("read logs: run %s has no stage %.200q; see: %s", id, stage, a.commandLine("status", id))
		}
	}
	a.note("No output.")
	return nil
}
