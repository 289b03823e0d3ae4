package wide

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/flow"
)

const (
	shellStage = `run: ":"`
	httpStage  = `http: {url: "SERVICE"}`
	// inlineStage is the cheapest stage that YAML can name.
	inlineStage    = httpStage + ", inline: true"
	contextReaders = 10
)

// Scenarios lists all scenarios. Full lists ten to twenty times as many runs, which take long to make.
func Scenarios(full bool) []Scenario {
	listed := []int{500, 5000}
	if full {
		listed = []int{10_000, 100_000}
	}
	return append([]Scenario{
		{Name: "shell", sizes: []int{20, 200}, of: "stages", yaml: chainOf(shellStage), probes: []probe{timed("shell", "", runAll)}},
		{Name: "http", sizes: []int{20, 200}, of: "stages", yaml: chainOf(httpStage), probes: []probe{timed("http", "", runHTTP)}},
		{
			Name: "for_each", sizes: []int{100, 1000}, of: "items", inGo: forEachInGo, probes: []probe{timed("for_each", "", runAll)},
			yaml: func(n int) string {
				return mainOf(fmt.Sprintf("{id: each, for_each: 1..%d, limit: 16, %s}", n, shellStage))
			},
		},
		{
			Name: "parallel", sizes: []int{100, 1000}, of: "branches", probes: []probe{timed("parallel", "", runAll)},
			yaml: func(n int) string { return mainOf("{id: all, parallel: [" + stages(n, shellStage) + "]}") },
			inGo: func(n int) *flow.Node { return flow.New(mainFlow, flow.Parallel("all", stagesInGo(n, noop)...)) },
		},
		{Name: "nesting", sizes: []int{9, 90}, of: "levels", yaml: nested, inGo: nestedInGo, probes: []probe{timed("nesting", "", runAll)}},
		{
			Name: "context", sizes: []int{90, 900}, of: "kB", inGo: contextInGo, prepare: writeContext, probes: []probe{timed("context", "", runContext)},
			yaml: func(int) string {
				return mainOf(`{id: fill, run: 'cat context.json > "$SLUICE_OUTPUT"'}, ` + stages(contextReaders, `run: 'grep -q key0 "$SLUICE_CONTEXT"'`))
			},
		},
		{Name: "validate", sizes: []int{1000, 10_000}, of: "stages", alone: true, yaml: varied, probes: []probe{timed("validate", "", validate)}},
		{Name: "list", sizes: listed, of: "runs", yaml: fixed(chainOf(inlineStage)(1)), prepare: finishRuns, probes: []probe{timed("list", "", list)}},
		{
			Name: "status", sizes: []int{500, 5000}, of: "stages", yaml: hugeRun, prepare: startHugeRuns,
			probes: []probe{timed("status_live", "", status("live", flow.InProgress)), timed("status_closed", "", status("closed", flow.Success))},
		},
		{
			// The first run creates the data folder. Each cold one starts and stops the server.
			Name: "start", sizes: []int{1, 10}, of: "stages", alone: true, yaml: chainOf(shellStage),
			probes: []probe{{name: "run_first", via: viaCLI, measure: runFirst}, timed("run_cold", viaCLI, runAll)},
		},
		{Name: "start", sizes: []int{1, 10}, of: "stages", yaml: chainOf(shellStage), probes: []probe{timed("run_warm", viaCLI, runAll)}},
	}, waitScenarios()...)
}

func fixed(yaml string) func(int) string { return func(int) string { return yaml } }

func mainOf(stages string) string { return "flows:\n  main:\n    stages: [" + stages + "]\n" }

func chainOf(keys string) func(int) string {
	return func(n int) string { return mainOf(stages(n, keys)) }
}

func stages(n int, keys string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("{id: s%d, %s}", i, keys)
	}
	return strings.Join(all, ",\n      ")
}

func nested(levels int) string {
	return mainOf(strings.Repeat(stages(1, shellStage)+", {id: inner, stages: [", levels-1) + stages(1, shellStage) + strings.Repeat("]}", levels-1))
}

// varied gives each stage expressions of its own, as a real file does.
func varied(n int) string {
	var yaml strings.Builder
	yaml.WriteString("flows:\n  main:\n    params: {limit: 1}\n    stages:\n")
	for i := range n {
		fmt.Fprintf(&yaml, "      - id: s%[1]d\n        if: params.limit < %[1]d\n        run: [echo, \"${{ params.limit + %[1]d }}\"]\n        cancel: echo undo %[1]d\n", i)
	}
	return yaml.String()
}

func hugeRun(n int) string {
	return mainOf(stages(n, inlineStage)+`, {id: hold, wait: {event: go, key: "${{ params.key }}"}}`) + keyParam
}

func noop(*flow.Context) error { return nil }

func stagesInGo(n int, action flow.Action) []flow.Stage {
	all := make([]flow.Stage, n)
	for i := range all {
		all[i] = flow.Func(fmt.Sprint("s", i), action)
	}
	return all
}

func forEachInGo(n int) *flow.Node {
	items := func(*flow.Context) ([]int, error) { return make([]int, n), nil }
	return flow.New(mainFlow, flow.ForEach("each", items, flow.Param[int]("item"), flow.Func("s", noop)).Limit(16))
}

func nestedInGo(levels int) *flow.Node {
	node := flow.New("inner", flow.Func("s", noop))
	for range levels - 1 {
		node = flow.New("inner", flow.Func("s", noop), node)
	}
	return node.As(mainFlow)
}

// randomData has an entry of 1 kB for each of n, and hardly compresses.
func randomData(n int) map[string]string {
	data := map[string]string{}
	for i := range n {
		var value string
		for len(value) < 980 {
			value += rand.Text()
		}
		data[fmt.Sprint("key", i)] = value
	}
	return data
}

func writeContext(p *project) error {
	data, err := json.Marshal(randomData(p.size))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, "context.json"), data, 0o644)
}

func contextInGo(n int) *flow.Node {
	data := randomData(n)
	fill := flow.Func("fill", func(ctx *flow.Context) (err error) {
		for key, value := range data {
			err = errors.Join(err, ctx.Set(key, value))
		}
		return err
	})
	read := func(ctx *flow.Context) error {
		all, err := ctx.Data().All()
		return errors.Join(err, expect("the data's size", len(all), n))
	}
	return flow.New(mainFlow, append([]flow.Stage{fill}, stagesInGo(contextReaders, read)...)...)
}

// verify checks a run's status, and the number of its stages that have succeeded.
func verify(report *flow.Report, status flow.Status, stages int) error {
	succeeded := 0
	for _, stage := range report.All() {
		if stage.Type == flow.KindStage && stage.Status == flow.Success {
			succeeded++
		}
	}
	return errors.Join(report.Err(), expect("the run's status", report.Status, status), expect("the stages that succeeded", succeeded, stages))
}

func runAll(p *project, f front) error {
	report, err := f.run("")
	if err != nil {
		return err
	}
	return verify(report, flow.Success, p.size)
}

func runHTTP(p *project, f front) error {
	return errors.Join(runAll(p, f), expect("the requests", int(p.served.Swap(0)), p.size))
}

func runContext(p *project, f front) error {
	report, err := f.run("")
	if err != nil {
		return err
	}
	return errors.Join(verify(report, flow.Success, 1+contextReaders), expect("the data's size", len(report.Data), p.size))
}

func runFirst(p *project, f front) (float64, error) {
	if err := os.RemoveAll(filepath.Join(p.dir, ".sluice")); err != nil {
		return 0, err
	}
	return stopwatch(func() error { return runAll(p, f) })
}

func validate(_ *project, f front) error {
	flows, err := f.validate()
	return errors.Join(err, expect("the flows", strings.Join(flows, ","), mainFlow))
}

// times calls do for each number below the project's size, several at a time.
func (p *project) times(do func(i int) error) error {
	group, ctx := errgroup.WithContext(p.ctx)
	group.SetLimit(16)
	for i := 0; i < p.size && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return errors.Join(group.Wait(), p.ctx.Err())
}

func finishRuns(p *project) error {
	if err := p.times(func(int) error { _, err := p.fronts[viaGo].run(""); return err }); err != nil {
		return err
	}
	return contender.Until(p.ctx, "the index has every run", func() (bool, error) {
		succeeded, err := countSucceeded(p.fronts[viaGo])
		return succeeded >= p.size, err
	})
}

func countSucceeded(f front) (count int, err error) {
	runs, err := f.list()
	for _, run := range runs {
		if run.Status == flow.Success {
			count++
		}
	}
	return count, err
}

func list(p *project, f front) error {
	succeeded, err := countSucceeded(f)
	return errors.Join(err, expect("the runs", succeeded, p.size))
}

func startHugeRuns(p *project) error {
	if err := errors.Join(p.begin(mainFlow, "live"), p.begin(mainFlow, "closed")); err != nil {
		return err
	}
	if err := p.awaitTriggers(2); err != nil {
		return err
	}
	return p.release("closed")
}

func status(run string, want flow.Status) func(*project, front) error {
	return func(p *project, f front) error {
		report, err := f.status(run)
		if err != nil {
			return err
		}
		return verify(report, want, p.size)
	}
}
