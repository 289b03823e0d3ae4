package flow_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func idle(*flow.Context) error { return nil }

type sendHTTPNotice struct{}

func (sendHTTPNotice) Execute(*flow.Context) error { return nil }
func (sendHTTPNotice) Cancel(*flow.Context) error  { return nil }

func TestCompileNamesEachMistakeAndItsPlace(t *testing.T) {
	stage := flow.Func("a", idle)
	deep := stage
	for range flow.MaxDepth + 1 {
		deep = flow.New("n", deep)
	}
	wide := flow.New("w", stage)
	for i := range 20 {
		wide = flow.New(fmt.Sprint("w", i), wide.As("x"), wide.As("y"))
	}
	for want, flows := range map[string][]*flow.Node{
		`f: two stages have the id "a"`:             {flow.New("f", stage, stage)},
		`f/a/b: bad id "a/b"`:                       {flow.New("f", stage.As("a/b"))},
		`f/p: Retry applies to a stage`:             {flow.New("f", flow.Parallel("p").Retry(flow.Retry{Attempts: 2}))},
		`f/a: an inline stage runs again`:           {flow.New("f", stage.Inline().Once())},
		`f/nil: the stage is nil`:                   {flow.New("f", nil)},
		`f: two flows have this name`:               {flow.New("f"), flow.New("f")},
		`a: only a flow`:                            {stage},
		`f/w: bad pattern "{"`:                      {flow.New("f", flow.WaitFile("w", "{"))},
		`f/w: all needs one or more waits`:          {flow.New("f", flow.WaitAll("w", stage))},
		`f: unknown time zone "Mars/Olympus"`:       {flow.New("f").OnSchedule(flow.Schedule{Cron: "@daily", TimeZone: "Mars/Olympus"})},
		`nested more than 100 deep`:                 {deep},
		`more than 100000 stages`:                   {wide},
		`f and g both start on the event "paid"`:    {flow.New("f").OnEvent("paid"), flow.New("g").OnEvent("paid")},
		`can both claim a file such as "rates.csv"`: {flow.New("f").OnFile("*.CSV"), flow.New("g", flow.WaitFile("w", "rates.*"))},
	} {
		_, err := flow.Compile(flows...)
		var mistake *flow.Mistake
		require.ErrorAs(t, err, &mistake, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestBuildersLeaveTheirNodeAlone(t *testing.T) {
	plain := flow.Func("a", idle).With(flow.Params{"p": 1})
	catalog, err := flow.Compile(flow.New("f", plain, plain.As("b").OnCancel(idle).With(flow.Params{"q": 2}), sendHTTPNotice{}).Inline())
	require.NoError(t, err)
	shape, err := catalog.Shape("f")
	require.NoError(t, err)
	assert.Equal(t, []*flow.Shape{
		{ID: "a", Kind: flow.KindStage, Inline: true, Params: flow.Data{"p": []byte("1")}},
		{ID: "b", Kind: flow.KindStage, Inline: true, HasCancel: true, Params: flow.Data{"p": []byte("1"), "q": []byte("2")}},
		{ID: "send_http_notice", Kind: flow.KindStage, Inline: true, HasCancel: true},
	}, shape.Children)
}

func TestAWaitBelongsToTheFlowInWhichItIsWritten(t *testing.T) {
	rates := flow.New("rates", flow.WaitFile("get", "rates.csv"))
	catalog, err := flow.Compile(flow.New("billing", rates.As("first")), rates, flow.New("audit", rates))
	require.NoError(t, err)
	assert.Equal(t, []flow.Route{{Flow: "rates", Stage: "get", File: "rates.csv"}}, catalog.Routes())
}

func TestAPlanCanUseOnlyRegisteredCode(t *testing.T) {
	bill := flow.Func("bill", idle)
	catalog, err := flow.Compile(flow.New("f", flow.Dynamic("d", func(*flow.Context) (*flow.Node, error) { return nil, nil }, bill)))
	require.NoError(t, err)
	shape, err := catalog.Plan(flow.Parallel("p", bill.As("bill-7").With(flow.Params{"shop": 7})))
	require.NoError(t, err)
	assert.NotNil(t, catalog.Code(shape.Children[0].Ref).Execute)

	_, err = catalog.Plan(flow.Func("fresh", idle))
	assert.ErrorContains(t, err, "fresh: its functions are not registered")
}
