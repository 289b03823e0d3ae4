package expression_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func numbers(t *testing.T) (data flow.Data) {
	require.NoError(t, json.Unmarshal([]byte(`{"v": 1.10, "two": 2.0, "max": 9223372036854775807, "min": -9223372036854775808,
		"huge": 12345678901234567891, "l": [2.50, 1.10, 3], "r": [{"amt": 12345678901234567.89, "on": true}, {"amt": 1.0, "on": false}]}`), &data))
	return data
}

func TestNumbers(t *testing.T) {
	for source, want := range map[string]string{
		// Passed on.
		`data.v ?? 0`:                                            "1.10",
		`"é" == "" ? 1 : data.gone ?? 0.50`:                      "0.50",
		`true ? data.v : 0`:                                      "1.10",
		`"v" + string(data.v)`:                                   "v1.10",
		`toJSON(data.v)`:                                         "1.10",
		`fromJSON("[1.10, 1e2]")`:                                "[1.10,1e2]",
		`filter(data.r, .on)`:                                    `[{"amt":12345678901234567.89,"on":true}]`,
		`filter(data.r, .amt > 1)[0].amt`:                        "12345678901234567.89",
		`map(sortBy(data.r, .amt), .amt)`:                        "[1.0,12345678901234567.89]",
		`[sort(data.l), sort(data.l, "desc"), sort(["b", "a"])]`: `[[1.10,2.50,3],[3,2.50,1.10],["a","b"]]`,
		`[min(data.l), max(data.v, 1), max(data.l), max(map(data.r, .amt))]`: "[1.10,1.10,3,12345678901234567.89]",
		`uniq(concat(data.l, data.l))`:                                       "[2.50,1.10,3]",
		// Calculated with.
		`[data.v == 1.1, data.v != 1.1, data.two == 2, data.v == "1.10", data.l == [2.5, 1.1, 3]]`:       "[true,false,true,false,true]",
		`[1.1 in data.l, data.two in 1..3, data.v not in [1.1], "v" in data, data.l == nil]`:             "[true,true,false,true,false]",
		`[data.huge == fromJSON("12345678901234567891"), data.huge == fromJSON("12345678901234567890")]`: "[true,false]",
		`[data.v * 2, -data.v, data.two ** 3, 5 / data.two, 7 % 4, data.max - 1]`:                        "[2.2,-1.1,8,2.5,3,9223372036854775806]",
		`[1 < data.v < 2, 1 < data.l[0] * 2 * 2 <= 9, 0 < sum(data.l) < 7]`:                              "[true,false,true]",
		`[sum(data.l), sum(1..3), sum(data.l, # * 2), sum([]), median(data.l), mean([data.two, 4])]`:     "[6.6,6,13.2,0,2.5,3]",
		`[int(data.v), int("0301"), float(data.v), float("1.5"), round(data.v), abs(-2), type(data.v)]`:  `[1,301,1.1,1.5,1,2,"float"]`,
		`[data.l[data.two], get(data.l, data.two), 1..data.two, data.l[-2:]]`:                            "[3,3,[1,2],[1.10,3]]",
		`float(data.huge) > 0`: "true",
		`-duration("1h") * 2`:  "-2h0m0s",
		// Keys that are not text.
		`groupBy(1..3, # % 2)`:                            `{"0":[2],"1":[1,3]}`,
		`groupBy(1..3, # % 2)[1]`:                         "[1,3]",
		`fromJSON(toJSON(groupBy(data.r, .on)))["false"]`: `[{"amt":1.0,"on":false}]`,
		`string([fromPairs([["a", data.v]])])`:            `[{"a":1.10}]`,
	} {
		got, err := render(t, "${{ "+source+" }}", numbers(t))
		assert.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestCalculationsThatHaveNoResult(t *testing.T) {
	for want, sources := range map[string][]string{
		"too large for a 64-bit integer": {
			`data.max + 1`, `data.min - 1`, `data.max * 2`, `-data.min`, `abs(data.min)`, `int(1e19)`, `sum([data.max, 1])`, `reduce([data.max, 1], #acc + #)`,
		},
		"12345678901234567891 is too large": {`data.huge + 1`, `data.huge > 1`, `max(data.huge, 1)`, `sort([data.huge, 1])`},
		"it divides by zero":                {`1 / 0`, `data.v / 0.0`, `0 / 0`, `1 % 0`},
		"not a finite number":               {`1e308 * 10`, `10 ** 400`, `float("NaN")`},
		"the same as text":                  {`groupBy([1, "1"], #)`},
		"an object's key: it has no value":  {`groupBy([nil], #)`},
	} {
		for _, source := range sources {
			_, err := render(t, "${{ "+source+" }}", numbers(t))
			assert.ErrorContains(t, err, want, source)
		}
	}
}
