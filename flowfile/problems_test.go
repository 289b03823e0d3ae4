package flowfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flowfile"
)

func TestEachMistakeIsOneProblemAtItsPlace(t *testing.T) {
	for _, c := range []struct{ content, place, message, hint string }{
		{oneStage(`{id: a, rnu: x}`), "4:17", `unknown key "rnu"`, `"run"`},
		{oneStage(`{run: x}`), "4:9", "no id", ""},
		{oneStage(`{id: a/b, run: x}`), "4:14", "bad id", ""},
		{oneStage(`{id: a}`), "4:9", "needs one of", ""},
		{oneStage(`{id: a, run: x, use: f}`), "4:25", "cannot stand beside run", ""},
		{oneStage(`{id: a, run: x, run: y}`), "4:25", "given twice", ""},
		{oneStage("{id: a, run: x}\n      - {id: a, run: y}"), "5:14", "sluice.yaml:4", ""},
		{oneStage(`{id: a, run: x, timeout: 10}`), "4:34", "bad duration", ""},
		{oneStage(`{id: a, run: x, cancel: }`), "4:25", "has no value", ""},
		{oneStage(`{id: a, run: x, limit: 2}`), "4:25", "parallel and for_each", ""},
		{oneStage(`{id: a, run: x, once: true, inline: true}`), "4:9", "cannot be once", ""},
		{oneStage(`{id: a, run: "echo ${{ params.date }}"}`), "4:28", "shell script", `env: {DATE: "${{ params.date }}"}`},
		{oneStage("id: a\n        run: |\n          true\n          echo ${{ data.x }}"), "7:16", "shell script", ""},
		{oneStage("id: a\n        run: ! grep x y"), "5:14", "starts with !", "quotes"},
		{oneStage("id: a\n        run: x\n        if: !data.ok"), "6:13", "starts with !", "quotes"},
		{oneStage(`{id: a, run: [x, ${{ data.x }}]}`), "4:27", "bad YAML", "in quotes"},
		{oneStage(`{id: a, run: x, if: "true && prams.x"}`), "4:38", "unknown name prams", `"params"`},
		{oneStage(`{id: a, run: x, if: "run.dat == 1"}`), "4:30", "no field dat", `"date"`},
		{oneStage(`{id: a, run: x, if: "now() > 1"}`), "4:30", "no clock", "run.started"},
		{oneStage(`{id: a, run: x, if: "1 +"}`), "4:32", "bad expression", ""},
		{oneStage(`{id: a, run: x, if: "${{ data.x }} == 1"}`), "4:29", "one expression", ""},
		{oneStage(`{id: a, run: [x, "${{ data.x"]}`), "4:27", "no closing", ""},
		{oneStage(`{id: a, run: x, params: {p: '${{ secret("S") }}'}}`), "4:42", "history", "env"},
		{oneStage(`{id: a, run: [x, "${{ secret(data.n) }}"]}`), "4:31", "one name in quotes", ""},
		{oneStage(`{id: a, use: f}`), "4:22", "cycle: f -> f", ""},
		{oneStage(`{id: a, use: g}`), "4:22", `no flow or Go stage "g"`, `"f"`},
		{oneStage(`{id: a, http: {url: localhost/x}}`), "4:29", "http://", ""},
		{oneStage(`{id: a, wait: {file: "r_${{ params.date }}.csv"}}`), "4:33", "file pattern", `file: "r_{date}.csv" and where: {date: "${{ params.date }}"}`},
		{oneStage(`{id: a, wait: {file: "r_{date}", where: {dat: x}}}`), "4:50", "no capture", `"date"`},
		{oneStage(`{id: a, wait: {until: noon}}`), "4:31", "bad time", ""},
		{oneStage(`{id: a, wait: {event: e, on_timeout: continue}}`), "4:34", "needs a timeout", ""},
		{oneStage(`{id: a, wait: {stream: e}}`), "4:9", "stages", ""},
		{"flows:\n  f: {on: {schedule: nope}, stages: []}", "2:22", "bad schedule", ""},
		{"flows:\n  f: {on: {file: 'a*'}, stages: []}\n  g: {on: {file: '*b'}, stages: []}", "3:18", "flows f", ""},
		{"flows:\n  f: {strategy: cancel, stages: []}", "2:17", "unknown strategy", "cancel_on_error"},
		{"inboxes:\n  a: {dir: .}", "2:12", "would take the files of sluice.yaml", ""},
		{"inboxes:\n  a: {nats: 'nats://h'}", "2:6", "subject", ""},
		{"name: a\n---\nname: b", "3:1", "more than one", ""},
		{"\n", "1:1", "is empty", ""},
		{"```yaml\nname: a", "1:1", "bad YAML", "Markdown"},
		{"name: a\nstore:\u00a0b\nflows: {}", "3:1", "bad YAML", "no-break space"},
		{"name: caf\xe9", "1:10", "not UTF-8", "UTF-8"},
		{"flows:\n\tf: {}", "2:1", "bad YAML", "tabs"},
	} {
		t.Run(c.message, func(t *testing.T) {
			found := problems(t, c.content)
			require.Len(t, found, 1, found.Error())
			assert.Equal(t, c.place, fmt.Sprintf("%d:%d", found[0].Line, found[0].Column), found.Error())
			assert.Contains(t, found[0].Message, c.message)
			assert.Contains(t, found[0].Hint, c.hint)
		})
	}
}

func TestAllProblemsArePrintedInOrder(t *testing.T) {
	found := problems(t, "flows:\n  f:\n    stages: [{id: é, use: nope}]\n    timeuot: 1h\n")
	assert.Equal(t, `sluice.yaml:3:27: there is no flow or Go stage "nope"
        stages: [{id: é, use: nope}]
                              ^
    hint: use one of: f
sluice.yaml:4:5: unknown key "timeuot"
        timeuot: 1h
        ^
    hint: did you mean "timeout"?`, found.Error())
	assert.NotContains(t, problems(t, "\"\\e[2J\": 1 # \u202e").Error(), "\x1b")
}

func TestWarnings(t *testing.T) {
	project := load(t, `
flows:
  f:
    params: {region: eu}
    stages: [{id: a, run: [x, "${{ params.regoin }}"]}]
    on_error: {run: x}
    on_skip: {run: x}
    on_cancel_error: {run: x}
  used:
    stages: [{id: a, run: x, cancel: y}]
    on_error: {run: x}
    on_skip: {run: x}
    on_cancel_error: {run: x}
  caller: {strategy: ignore_on_error, stages: [{id: a, use: used}]}
`)
	var lines []int
	for _, warning := range project.Warnings {
		lines = append(lines, warning.Line)
	}
	assert.Equal(t, []int{5, 6, 7, 8}, lines, project.Warnings.Error())
}

func TestLimits(t *testing.T) {
	aliases, uses := "x-0: &a0 [x]\n", "flows:\n  f0: {stages: [{id: a, run: x}]}\n"
	for i := 1; i < 40; i++ {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		uses += fmt.Sprintf("  f%d: {stages: [{id: a, use: f%d}, {id: b, use: f%[2]d}]}\n", i, i-1)
	}
	for content, message := range map[string]string{
		"# " + strings.Repeat("x", flowfile.MaxSize): "limit of 8 MiB",
		aliases:        "limit of 64 MiB",
		"x-a: &a [*a]": "nested more than",
		uses:           "more than 100000 stages",
		"x-a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500):                                      "nested more than 400",
		oneStage(strings.Repeat("{id: a, stages: [", 101) + "{id: a, run: x}" + strings.Repeat("]}", 101)): "nested more than 100",
	} {
		assert.Contains(t, problems(t, content).Error(), message)
	}
}

func FuzzLoad(f *testing.F) {
	for _, example := range docExamples(f) {
		f.Add(example)
	}
	f.Fuzz(func(t *testing.T, content string) {
		project, err := loadIn("/project", content)
		if err == nil {
			require.NotNil(t, project.Catalog)
			return
		}
		var found flowfile.Problems
		require.ErrorAs(t, err, &found)
		require.NotEmpty(t, found)
		require.NotContains(t, found.Error(), "\x1b")
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, stages := range []int{1000, 10_000} {
		var content strings.Builder
		content.WriteString("flows:\n  f:\n    stages:\n")
		for i := range stages {
			fmt.Fprintf(&content, "      - {id: s%d, if: data.n > %[1]d, run: [echo, \"${{ data.k%[1]d }}\"], cancel: ./undo.sh}\n", i)
		}
		b.Run(fmt.Sprint(stages), func(b *testing.B) {
			for b.Loop() {
				_, err := loadIn("/project", content.String())
				require.NoError(b, err)
			}
		})
	}
}
