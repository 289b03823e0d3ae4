package flow_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func sampleReport() *flow.Report {
	return &flow.Report{ID: "run-1", Stages: []*flow.StageReport{
		{ID: "reserve", Type: flow.KindStage, Status: flow.Cancelled},
		{ID: "shops", Type: flow.KindForEach, Status: flow.Cancelled, Stages: []*flow.StageReport{
			{ID: "charge", Type: flow.KindStage, Status: flow.Failed, ErrorType: "ExitError", Error: "card \x1b[2Jdeclined\nmore"},
		}},
	}}
}

func TestTheDefaultReportHasOneSafeLineAStage(t *testing.T) {
	assert.Equal(t, `-> Stage: reserve |> CANCELLED
-> ForEach: shops |> CANCELLED
  -> Stage: charge |> FAILED with [ExitError]: card \x1b[2Jdeclined
`, sampleReport().String())
}

func TestEveryPartOfTheFormatCanBeReplaced(t *testing.T) {
	var out strings.Builder
	format := flow.Format{Line: "{{.FlowID}} {{.StageID}}", ErrorLine: "{{.StageID}}! {{.ErrorMessage}}", Indent: "..", StageID: strings.ToUpper}
	require.NoError(t, format.Write(&out, sampleReport()))
	assert.Equal(t, "run-1 RESERVE\nrun-1 SHOPS\n..CHARGE! card \\x1b[2Jdeclined\nmore\n", out.String())
	assert.ErrorContains(t, flow.Format{Line: "{{.Nope}}"}.Write(&out, sampleReport()), "Nope")
}
