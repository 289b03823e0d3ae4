package expression_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
)

func render(t *testing.T, source string, data flow.Source) (string, error) {
	t.Helper()
	template, err := expression.Parse(source, expression.Compile)
	require.NoError(t, err, source)
	params := flow.Data{"k": []byte(`"b"`), flow.FileKey: []byte(`{"name": "a.csv"}`), flow.ErrorKey: []byte(`{"stage": "x/y"}`)}
	started := time.Date(2027, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	return template.Text(flow.NewContext(t.Context(), flow.Info{Started: started}, params, data))
}

func sample(t *testing.T) (data flow.Data) {
	require.NoError(t, json.Unmarshal([]byte(`{"big": 9223372036854775806, "huge": 123456789012345678901234567890, "price": 19.90,
		"m": {"b": 2, "a": 1, "c": 3}, "list": [{"n": 1}, {"n": 2}], "none": null}`), &data))
	return data
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`data.big + 1`:                                          "9223372036854775807",
		`[data.huge]`:                                           "[123456789012345678901234567890]",
		`data.price`:                                            "19.90",
		`data.price > 19`:                                       "true",
		`fromJSON("9007199254740993")`:                          "9007199254740993",
		`data.list[1].n`:                                        "2",
		`data.list[-1].n`:                                       "2",
		`data.m[params.k]`:                                      "2",
		`keys(data.m)`:                                          `["a","b","c"]`,
		`join(map(data.list, string(.n)), ",")`:                 "1,2",
		`sum(filter(data.list, .n > 1), .n)`:                    "2",
		`sortBy(data.list, -.n)[0].n`:                           "2",
		`reduce(data.list, #acc + .n, 0)`:                       "3",
		`let n = len(data.list); n * n`:                         "4",
		`data.gone.deeper ?? data.lost ?? "x"`:                  "x",
		`data.gone?.deeper ?? event.name ?? "x"`:                "x",
		`data.gone == nil && "m" in data`:                       "true",
		`false ? data.gone : 1e9`:                               "1000000000",
		`{a: {b: "}}<"}}`:                                       `{"a":{"b":"}}<"}}`,
		`"${{"`:                                                 "${{",
		`file.name + error.stage`:                               "a.csvx/y",
		`run.date + " " + run.started`:                          "2027-03-01 2027-03-01T00:30:00+01:00",
		`(date(run.date) - duration("24h")).Format("20060102")`: "20270228",
	} {
		got, err := render(t, "<${{ "+source+" }}>", sample(t))
		assert.NoError(t, err, source)
		assert.Equal(t, "<"+want+">", got, source)
	}
}

func TestErrors(t *testing.T) {
	doubling := "let a = [1, 1];"
	for name := "a"; len(name) < 40; name += "a" {
		doubling += "let " + name + "a = [" + name + ", " + name + "];"
	}
	for source, want := range map[string]string{
		`data.prise`:             `data.prise has no value; did you mean "price"?`,
		`data.m.zebra`:           "data.m.zebra has no value",
		`data.list[2]`:           "data.list is a list of 2",
		`data.none`:              "no value",
		`[data.gone]`:            "data.gone has no value",
		`string(data.m["z"+""])`: "no value",
		`event.name`:             "no event started this run",
		`params["sluice:file"]`:  "no value",
		`let r = 1..5000; count(r, count(r, count(r, true) > 0) > 0)`: "limit",
		`repeat(repeat("x", 900000), 900000)`:                         "budget",
		doubling + "string(" + strings.Repeat("a", 40) + ")":          "limit",
	} {
		_, err := render(t, "${{ "+source+" }}", sample(t))
		assert.ErrorContains(t, err, want, source)
	}
}

type byKeyOnly struct{ flow.Data }

func (byKeyOnly) All() (flow.Data, error) { return nil, errors.New("all of the data was read") }

func TestOnlyNamedKeysAreRead(t *testing.T) {
	got, err := render(t, "${{ data.m.a + data['list'][0].n + (data.gone ?? 0) }}", byKeyOnly{sample(t)})
	require.NoError(t, err)
	assert.Equal(t, "2", got)
}
