package cli

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/starter"
)

const (
	completionTimeout = 5 * time.Second
	maxCompletions    = 200
	noFiles           = cobra.ShellCompDirectiveNoFileComp
)

func completeFlag(command *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, complete)) // only a misspelt name fails
}

// firstOnly completes a command's first argument and no other.
func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, noFiles
		}
		return complete(command, args, typed)
	}
}

// fromCatalog offers the words that begin with what was typed.
func (a *app) fromCatalog(typed string, words func(*flow.Catalog) []string) []string {
	p, err := a.load()
	if err != nil {
		return nil
	}
	matches := slices.DeleteFunc(words(p.catalog), func(word string) bool { return !offerable(word, typed) })
	slices.Sort(matches)
	return slices.Compact(matches)
}

// offerable leaves out words that a shell's completion script could expand.
func offerable(word, typed string) bool {
	return word != "" && strings.HasPrefix(word, typed) && word == text.Line(word) && !strings.ContainsAny(word, " $`\\\"'*?[]{}()<>|&;!~")
}

func (a *app) completeFlows(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.fromCatalog(typed, (*flow.Catalog).Names), noFiles
}

func (a *app) completeEvents(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.fromCatalog(typed, func(catalog *flow.Catalog) (events []string) {
		for _, route := range catalog.Routes() {
			events = append(events, route.Event)
		}
		return events
	}), noFiles
}

func (a *app) completeParams(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.fromCatalog(typed, func(catalog *flow.Catalog) (pairs []string) {
		if shape, err := catalog.Shape(strings.Join(args, "")); err == nil {
			for _, name := range slices.AppendSeq(slices.Clone(shape.Required), maps.Keys(shape.Params)) {
				pairs = append(pairs, name+"=")
			}
		}
		return pairs
	}), noFiles | cobra.ShellCompDirectiveNoSpace
}

// fromEngine offers nothing if it meets trouble, and makes no data folder for a project that has none.
func (a *app) fromEngine(ctx context.Context, ask func(context.Context, *starter.Engine) []string) (words []string, _ cobra.ShellCompDirective) {
	folder, err := a.dataFolder()
	if _, used := folder.Recall(a.projectFile()); err != nil || !used {
		return nil, noFiles
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	a.logger = slog.New(slog.DiscardHandler)
	_ = a.withEngine(ctx, func(_ *session, engine *starter.Engine) error {
		words = ask(ctx, engine)
		return nil
	})
	return words, noFiles | cobra.ShellCompDirectiveKeepOrder
}

func (a *app) completeRuns(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.fromEngine(command.Context(), func(ctx context.Context, engine *starter.Engine) (ids []string) {
		for run, err := range engine.List(ctx, starter.Filter{}) {
			if err != nil || len(ids) == maxCompletions {
				break
			}
			if offerable(run.ID, typed) {
				ids = append(ids, cobra.CompletionWithDesc(run.ID, string(run.Status)))
			}
		}
		return ids
	})
}

func (a *app) completeFiles(state flow.ArrivalState) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.fromEngine(command.Context(), func(ctx context.Context, engine *starter.Engine) (ids []string) {
			records, _ := engine.Files(ctx, starter.FileFilter{State: state})
			for _, record := range slices.Backward(records) {
				if len(ids) < maxCompletions && offerable(record.ID, typed) {
					ids = append(ids, cobra.CompletionWithDesc(record.ID, string(record.State)))
				}
			}
			return ids
		})
	}
}
