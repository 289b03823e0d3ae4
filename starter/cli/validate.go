package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flowfile"
)

// verdict is the result of validate. Problems holds the warnings too.
type verdict struct {
	Valid    bool               `json:"valid"`
	Flows    []string           `json:"flows"`
	Problems []flowfile.Problem `json:"problems"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Check the project and report every problem",
		Args:  arguments(0, 0),
		RunE:  func(*cobra.Command, []string) error { return a.validate() },
	}
}

func (a *app) validate() error {
	p, err := a.load()
	if err != nil && !a.json {
		return err
	}
	result := verdict{Valid: err == nil, Flows: []string{}, Problems: []flowfile.Problem{}}
	if err != nil {
		var placed bool
		if result.Problems, placed = errors.AsType[flowfile.Problems](err); !placed {
			result.Problems = []flowfile.Problem{{File: a.projectFile(), Message: err.Error()}}
		}
		return errors.Join(&exitError{code: exitUsage}, writeJSON(a.out, result, "  "))
	}
	if result.Flows = append(result.Flows, p.catalog.Names()...); p.file != nil {
		result.Problems = append(result.Problems, p.file.Warnings...)
	}
	return a.print(result, func(out *printer) {
		a.noteWarnings(p)
		out.line("The project is valid, with %s: %s", count(len(result.Flows), "flow"), strings.Join(result.Flows, ", "))
	})
}

func (a *app) noteWarnings(p *project) {
	if p.file != nil && len(p.file.Warnings) > 0 {
		a.note("%s", p.file.Warnings.Error())
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the project file",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			schema, err := flowfile.Schema()
			if err == nil {
				_, err = a.out.Write(schema)
			}
			return err
		},
	}
}
