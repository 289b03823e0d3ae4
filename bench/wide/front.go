package wide

import (
	"encoding/json"
	"fmt"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/sweep"
	"github.com/sluiceflow/sluice/worker"
)

// mainFlow is the flow that scenarios run. Its one parameter, if it has any, is key.
const mainFlow = "main"

// front is a way in to a project.
type front interface {
	run(key string) (*flow.Report, error)
	status(id string) (*flow.Report, error)
	list() ([]starter.Summary, error)
	files() ([]flow.Record, error)
	triggers() ([]starter.Trigger, error)
	send(event starter.Event) error
	sweep() ([]sweep.Repair, error)
	validate() (flows []string, err error)
}

// cli starts the real binary for each call. Its times include reading the JSON that it prints.
type cli struct{ *project }

func ask[T any](c cli, args ...string) (answer T, err error) {
	command, stderr := c.command(append(args, "--json")...)
	output, err := command.Output()
	if err != nil {
		return answer, fmt.Errorf("run sluice %s: %w\n%.2000s\n%.2000s", args[0], err, stderr, output)
	}
	err = json.Unmarshal(output, &answer)
	return answer, err
}

func (c cli) run(key string) (*flow.Report, error) {
	if key == "" {
		return ask[*flow.Report](c, "run", mainFlow)
	}
	return ask[*flow.Report](c, "run", mainFlow, "--param", "key="+key)
}

func (c cli) status(id string) (*flow.Report, error) { return ask[*flow.Report](c, "status", id) }
func (c cli) list() ([]starter.Summary, error)       { return ask[[]starter.Summary](c, "list") }
func (c cli) files() ([]flow.Record, error)          { return ask[[]flow.Record](c, "files") }
func (c cli) triggers() ([]starter.Trigger, error)   { return ask[[]starter.Trigger](c, "triggers") }
func (c cli) sweep() ([]sweep.Repair, error)         { return ask[[]sweep.Repair](c, "sweep") }

func (c cli) send(event starter.Event) error {
	args := []string{"send", event.Name, "--key", event.Key}
	if event.Offset != nil {
		args = append(args, "--offset", fmt.Sprint(*event.Offset))
	}
	_, err := ask[struct{}](c, args...)
	return err
}

func (c cli) validate() ([]string, error) {
	verdict, err := ask[struct{ Flows []string }](c, "validate")
	return verdict.Flows, err
}

// api calls the Go API in this process.
type api struct {
	*project
	worker *worker.Worker
}

func (a api) run(key string) (*flow.Report, error) {
	params := flow.Params{}
	if key != "" {
		params["key"] = key
	}
	return a.worker.Engine().Execute(a.ctx, mainFlow, params)
}

func (a api) status(id string) (*flow.Report, error) { return a.engine.Status(a.ctx, id) }
func (a api) files() ([]flow.Record, error)          { return a.engine.Files(a.ctx, starter.FileFilter{}) }
func (a api) triggers() ([]starter.Trigger, error)   { return a.engine.Triggers(a.ctx) }
func (a api) sweep() ([]sweep.Repair, error)         { return a.worker.Sweep(a.ctx) }

func (a api) list() (runs []starter.Summary, err error) {
	for run, err := range a.engine.List(a.ctx, starter.Filter{}) {
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

func (a api) send(event starter.Event) error {
	_, err := a.engine.Send(a.ctx, event)
	return err
}

func (a api) validate() ([]string, error) {
	file, err := flowfile.Load(a.file())
	if err != nil {
		return nil, err
	}
	return file.Catalog.Names(), nil
}
