package view

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flow"
)

// sequence returns stages of which the one at index current has the given status.
func sequence(length, current int, status flow.Status) []*flow.StageReport {
	stages := make([]*flow.StageReport, length)
	for i := range stages {
		stages[i] = &flow.StageReport{ID: fmt.Sprint("s", i), Type: flow.KindStage, Status: flow.Success}
		if i > current {
			stages[i].Status = flow.Pending
		}
	}
	stages[current].Status = status
	return stages
}

func TestALongFlowIsFoldedAroundTheRunningStage(t *testing.T) {
	report := &flow.Report{Stages: sequence(10_000, 5000, flow.InProgress)}
	assert.Equal(t, `… 4999 SUCCESS
✓ s4999  SUCCESS
▸ s5000  IN_PROGRESS
· s5001  PENDING
… 4998 PENDING
`, Terminal{Width: 80}.Tree(report, 6))
}

func TestAForEachIsABarWithItsRunningItems(t *testing.T) {
	report := &flow.Report{Stages: []*flow.StageReport{
		{ID: "shops", Type: flow.KindForEach, Status: flow.InProgress, Stages: sequence(10_000, 2500, flow.InProgress)},
	}}
	assert.Equal(t, `▸ shops    IN_PROGRESS          █████░░░░░░░░░░░░░░░ 2500/10000
  ▸ s2500  IN_PROGRESS
`, Terminal{Width: 80}.Tree(report, 20))
}

func TestRunningBranchesDoNotHideAFailure(t *testing.T) {
	stages := sequence(500, 499, flow.Failed)
	for _, stage := range stages[:499] {
		stage.Status = flow.InProgress
	}
	stages[499].Error = "declined\nsecond line"
	assert.Regexp(t, `✗ s499 +FAILED +declined\n$`, Terminal{Width: 80}.Tree(&flow.Report{Stages: stages}, 5))
}

func randomStages(t *rapid.T, depth int) (stages []*flow.StageReport) {
	for range rapid.IntRange(0, 2*depth).Draw(t, "stages") {
		stages = append(stages, &flow.StageReport{
			ID: rapid.String().Draw(t, "id"), Error: rapid.SampledFrom([]string{"", "", "\x1b[2J失敗" + strings.Repeat("長", 99)}).Draw(t, "error"),
			Type:   rapid.SampledFrom([]string{flow.KindFlow, flow.KindForEach}).Draw(t, "type"),
			Status: rapid.SampledFrom([]flow.Status{flow.Success, flow.Pending, flow.Waiting, flow.Failed}).Draw(t, "status"),
			Stages: randomStages(t, depth-1),
		})
	}
	return stages
}

func TestEveryTreeFitsEveryTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(5, 120).Draw(t, "width"), rapid.IntRange(1, 30).Draw(t, "height")
		tree := Terminal{Width: width}.Tree(&flow.Report{Stages: randomStages(t, 3)}, height)
		require.LessOrEqual(t, strings.Count(tree, "\n"), height)
		require.NotContains(t, tree, "\x1b")
		for line := range strings.Lines(tree) {
			require.Less(t, runewidth.StringWidth(line), width)
		}
	})
}

func TestPlainProgressTellsEachChangeOnce(t *testing.T) {
	var out strings.Builder
	progress := NewProgress(NewScreen(&out))
	defer progress.Close()
	for _, current := range []int{0, 0, 1} {
		progress.Show(&flow.Report{Stages: sequence(3, current, flow.InProgress)})
	}
	assert.Equal(t, "s0 IN_PROGRESS\ns0 SUCCESS\ns1 IN_PROGRESS\n", out.String())
}

func TestDuration(t *testing.T) {
	for d, spelt := range map[time.Duration]string{
		-time.Second: "0ms", 59999 * time.Millisecond: "59.9s", 61 * time.Second: "1m01s", 90 * time.Minute: "1h30m", 50 * time.Hour: "2d02h",
	} {
		assert.Equal(t, spelt, Duration(d))
	}
}
