package flowfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
)

func TestSettingsIncludesAndStaleness(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my [orders]")
	path := write(t, dir, "sluice.yaml", `
include: [flows/*.yaml, "*.yaml"]
store: files
retention: 2w
sweep: {every: off}
queues: {wait_lifespan: 1d12h}
inboxes: {bank: {dir: in, ready: marker}}
`)
	part := write(t, dir, "flows/a.yaml", "flows: {a: {stages: []}}")
	write(t, dir, "flows/.#a.yaml", "an editor's lock")
	reload := func() *flowfile.Project {
		project, err := flowfile.Load(path)
		require.NoError(t, err)
		require.False(t, project.Stale())
		return project
	}
	project := reload()
	assert.Equal(t, "my-orders", project.Name)
	assert.False(t, project.NameGiven)
	assert.Equal(t, filepath.Join(dir, "files"), project.Store)
	assert.Equal(t, 14*24*time.Hour, project.Retention)
	assert.Equal(t, 36*time.Hour, project.WaitLifespan)
	assert.Negative(t, project.SweepEvery)
	assert.Equal(t, []flowfile.Inbox{{Name: "bank", Dir: filepath.Join(dir, "in"), Ready: "marker", Marker: "{name}.done"}}, project.Inboxes)

	kept, err := flowfile.LoadSources("/elsewhere", project.Sources)
	require.NoError(t, err)
	assert.Equal(t, project.Version, kept.Version)
	assert.Equal(t, []string{"a"}, kept.Catalog.Names())

	write(t, dir, "flows/a.yaml", "flows: {b: {stages: []}}")
	assert.True(t, project.Stale())
	project = reload()
	assert.NotEqual(t, kept.Version, project.Version)
	write(t, dir, "flows/c.yaml", "# no flows yet")
	assert.True(t, project.Stale())
	project = reload()
	require.NoError(t, os.Remove(part))
	assert.True(t, project.Stale())

	write(t, dir, "flows/a.yaml", "flows: {b: {stages: []}}")
	write(t, dir, "flows/c.yaml", "flows: {b: {stages: []}}")
	_, err = flowfile.Load(path)
	assert.ErrorContains(t, err, `c.yaml:1:9: two flows have the name "b"`)
	_, err = flowfile.Load(filepath.Join(dir, "none.yaml"))
	assert.ErrorContains(t, err, "sluice init")
}

func TestValuesStayAsWrittenHoweverTheFileIsSaved(t *testing.T) {
	const clean = `flows:
  f:
    params: {branch: 0301, day: 2027-03-01, v: 1.10, hash: 12e45, land: no, big: 9007199254740993, ok: true, who: Zoë}
    stages:
      - id: s
        env: {A: 0301, B: "${{ params.v }}"}
        run: |
          echo "$A $B"
          echo é
`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, content := range []string{clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.Replace(clean, "\n", "  \n", 6), utf16} {
		project := load(t, content)
		params := asJSON(t, shapeOf(t, project, "f").Params)
		assert.Equal(t, `{"big":9007199254740993,"branch":"0301","day":"2027-03-01","hash":"12e45","land":"no","ok":true,"v":1.10,"who":"Zoë"}`, params)
		ctx := newContext(t, params, `{}`)
		require.NoError(t, project.Catalog.Code("f/s").Execute(ctx))
		assert.Equal(t, "0301 1.10\né\n", logOf(ctx))
	}
}

func TestParseParams(t *testing.T) {
	project := load(t, `flows: {f: {on: {file: "{shop}.csv"}, params: {date: null, n: 1, ok: false, ids: [], day: "${{ run.date }}"}, stages: []}}`)
	params, err := project.ParseParams("f", []string{"date=0301", "n=9007199254740993", "ok=true", "ids=[1]", "shop=a=b", "day=1"})
	require.NoError(t, err)
	assert.Equal(t, `{"date":"0301","day":"1","ids":[1],"n":9007199254740993,"ok":true,"shop":"a=b"}`, asJSON(t, params))
	_, err = project.ParseParams("f", []string{"dat=1", "n=0301", "ok"})
	for _, message := range []string{`did you mean "date"`, `"0301" is not a number`, "NAME=VALUE", "--param date=VALUE"} {
		assert.ErrorContains(t, err, message)
	}
	_, err = project.ParseParams("g", nil)
	assert.ErrorIs(t, err, flow.ErrNoFlow)

	assert.Equal(t, `{"day":"2027-03-27"}`, compute(t, project, "f", flow.FuncParams, newContext(t, `{}`, `{}`)))
	assert.Equal(t, `{}`, compute(t, project, "f", flow.FuncParams, newContext(t, `{"day": "x"}`, `{}`)))
}

func TestParseDuration(t *testing.T) {
	for written, want := range map[string]time.Duration{"0": 0, "250ms": 250 * time.Millisecond, "1h 30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "1w": 168 * time.Hour} {
		got, err := flowfile.ParseDuration(written)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, written := range []string{"", "5", "-1s", "1M", "1,5h", "99999w", "15000w15000w"} {
		_, err := flowfile.ParseDuration(written)
		assert.Error(t, err, written)
	}
}

func TestUseAndInheritance(t *testing.T) {
	goStage := flow.Func("charge", func(ctx *flow.Context) error { return ctx.Set("charged", true) })
	project := load(t, `
x-retry: &retry {retry: {attempts: 3}, task_queue: big}
flows:
  f:
    <<: *retry
    env: {A: outer, B: outer}
    stages:
      - {id: one, use: g, params: {c: own}, env: {C: use}}
      - {id: two, use: charge}
  g:
    params: {a: default, b: default, c: default, d: null}
    env: {B: inner, C: inner}
    stages:
      - {id: s, run: echo $A $B $C}
      - {id: w, wait: {file: rates.csv}}
`, goStage)
	shape := shapeOf(t, project, "f")
	one := shape.Children[0]
	assert.Equal(t, `{"c":"own"}`, asJSON(t, one.Params))
	assert.Equal(t, []string{"d"}, one.Required)
	assert.Equal(t, `{"b":"default"}`, compute(t, project, "f/one", flow.FuncParams, newContext(t, `{"a": "caller"}`, `{}`)))
	assert.Equal(t, 3, one.Children[0].Retry.Attempts)
	assert.Equal(t, "big", one.Children[0].TaskQueue)
	assert.Equal(t, 3, shape.Children[1].Retry.Attempts)
	assert.Zero(t, shapeOf(t, project, "g").Children[0].Retry)
	assert.Equal(t, []flow.Route{{Flow: "g", Stage: "w", File: "rates.csv"}}, project.Catalog.Routes())

	ctx := newContext(t, `{}`, `{}`)
	require.NoError(t, project.Catalog.Code("f/one/s").Execute(ctx))
	require.NoError(t, project.Catalog.Code("f/two").Execute(ctx))
	assert.Equal(t, "outer inner use\n", logOf(ctx))
	assert.Equal(t, `{"charged":true}`, asJSON(t, ctx.Changes().Set))
}

func TestForEach(t *testing.T) {
	project := load(t, `
flows:
  f:
    stages:
      - {id: a, for_each: data.shops, as: shop, limit: 4, if: params.shop.active, timeout: 1m, run: x}
      - {id: b, for_each: [0301, "${{ data.n }}"], if: data.n > 0, timeout: 1m, stages: [{id: s, run: x}]}
`)
	ctx := newContext(t, `{"shop": {"active": false}}`, `{"shops": [{"id": 9223372036854775807}], "n": 2}`)
	a, b := shapeOf(t, project, "f").Children[0], shapeOf(t, project, "f").Children[1]
	assert.Equal(t, `[{"id":9223372036854775807}]`, compute(t, project, "f/a", flow.FuncItems, ctx))
	assert.Equal(t, `false`, compute(t, project, "f/a/body/a", flow.FuncIf, ctx))
	assert.Equal(t, []any{"shop", 4, time.Duration(0), time.Minute}, []any{a.Item, a.Limit, a.Timeout, a.Children[0].Children[0].Timeout})
	assert.Equal(t, `["0301",2]`, compute(t, project, "f/b", flow.FuncItems, ctx))
	assert.Equal(t, `true`, compute(t, project, "f/b", flow.FuncIf, ctx))
	assert.Equal(t, []any{"item", time.Minute, "s"}, []any{b.Item, b.Timeout, b.Children[0].Children[0].ID})
}

func TestForEachOfAParallelGroup(t *testing.T) {
	loop := shapeOf(t, load(t, oneStage(`{id: l, for_each: [1], limit: 2, fail_fast: true, parallel: [{id: a, run: x}]}`)), "f").Children[0]
	group := loop.Children[0].Children[0]
	assert.Equal(t, []any{true, 2, true, 0}, []any{loop.FailFast, loop.Limit, group.FailFast, group.Limit})
	assert.ErrorContains(t, problems(t, oneStage(`{id: l, for_each: [1], limit: 1, parallel: [{id: a, run: x}]}`)), "limit counts the items")
}

func TestWaits(t *testing.T) {
	project := load(t, `
flows:
  f:
    stages:
      - id: w
        wait:
          timeout: 2h
          on_timeout: continue
          any:
            - {id: file, file: "r_{date}.csv", where: {date: "${{ params.date }}"}, count: 2}
            - {id: event, wait: {event: paid, key: 0301, check: 'test "$SLUICE_SWEEP" = 1', stuck_after: 1m}}
            - {id: berlin, until: 06:00, timezone: Europe/Berlin}
            - {id: utc, until: "${{ params.at }}"}
      - id: s
        wait: {stream: rows, from: 0, until: data.s.count >= 3}
        stages: [{id: load, run: x}]
`)
	ctx := newContext(t, `{"date": 20270301, "at": "23:00"}`, `{"s": {"count": 3}}`)
	root := shapeOf(t, project, "f").Children[0]
	assert.Equal(t, flow.Trigger{Join: flow.JoinAny, Continue: true}, root.Trigger)
	assert.Equal(t, flow.Trigger{File: "r_{date}.csv", Count: 2}, root.Children[0].Trigger)
	assert.Equal(t, flow.Trigger{Event: "paid", StuckAfter: time.Minute}, root.Children[1].Trigger)
	assert.Equal(t, `{"date":"20270301"}`, compute(t, project, "f/w/file", flow.FuncWhere, ctx))
	assert.Equal(t, `"0301"`, compute(t, project, "f/w/event", flow.FuncKey, ctx))
	assert.Equal(t, `"2027-03-28T06:00:00+02:00"`, compute(t, project, "f/w/berlin", flow.FuncTime, ctx), "summer time begins that night")
	assert.Equal(t, `"2027-03-28T23:00:00Z"`, compute(t, project, "f/w/utc", flow.FuncTime, ctx))
	assert.Equal(t, `true`, compute(t, project, "f/s", flow.FuncUntil, ctx))
	assert.Equal(t, `false`, compute(t, project, "f/w/event", flow.FuncCheck, ctx))
	ctx.Sweep = true
	assert.Equal(t, `true`, compute(t, project, "f/w/event", flow.FuncCheck, ctx))
}

func TestADefaultReadsTheOtherParameters(t *testing.T) {
	project := load(t, `
flows:
  f: {stages: [{id: s, use: g, params: {a: fixed, b: "${{ params.a }}"}}]}
  g: {params: {a: 1, b: 2, c: 3, all: "${{ params.a }} ${{ params.b }} ${{ params.c }}"}, stages: []}
`)
	ctx := newContext(t, `{"a": "given"}`, `{}`)
	assert.Equal(t, `{"all":"given 2 3"}`, compute(t, project, "g", flow.FuncParams, ctx))
	assert.Equal(t, `{"all":"fixed given 3","b":"given","c":3}`, compute(t, project, "f/s", flow.FuncParams, ctx))
}
