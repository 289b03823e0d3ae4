package graph_test

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/graph"
)

func draw(t *testing.T, format func(io.Writer, graph.Diagram) error, diagram graph.Diagram) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, format(&out, diagram))
	return out.String()
}

type picture struct {
	Texts []string `xml:"text"`
	Rects []struct {
		X      int    `xml:"x,attr"`
		Y      int    `xml:"y,attr"`
		Width  int    `xml:"width,attr"`
		Height int    `xml:"height,attr"`
		Fill   string `xml:"fill,attr"`
	} `xml:"rect"`
}

func parse(t *testing.T, diagram graph.Diagram) (p picture) {
	t.Helper()
	require.NoError(t, xml.Unmarshal([]byte(draw(t, graph.SVG, diagram)), &p))
	return p
}

func loadOrders(t *testing.T) graph.Diagram {
	nothing := func(*flow.Context) error { return nil }
	stage := func(id string) *flow.Node { return flow.Func(id, nothing).OnCancel(nothing) }
	catalog, err := flow.Compile(flow.New("load",
		flow.WaitAll("inputs", flow.WaitFile("rates", "rates_{date}.csv"), flow.WaitEvent("votes", "vote").Count(3)).Timeout(time.Hour),
		stage("import"),
		flow.Parallel("publish", stage("index"), flow.New("mail", stage("write"), stage("send"))),
		flow.ForEach("shops", func(*flow.Context) ([]string, error) { return nil, nil }, "shop", stage("bill")).Limit(4),
	).Hook(flow.HookCancel, flow.Func("alert", nothing)))
	require.NoError(t, err)
	shape, err := catalog.Shape("load")
	require.NoError(t, err)
	return graph.OfFlow(shape)
}

func stage(id string, status flow.Status, undone int) *flow.StageReport {
	return &flow.StageReport{ID: id, Type: flow.KindStage, Status: status, Undone: undone}
}

func TestFlowShowsWaitsGroupsAndHooks(t *testing.T) {
	require.Subset(t, parse(t, loadOrders(t)).Texts, []string{
		"wait for all", "wait for file rates_{date}.csv", "wait for 3 events vote", "timeout 1h0m0s",
		"has undo", "parallel", "for each shop", "4 at a time", "bill", "on_cancel: alert",
	})
	arrows := regexp.MustCompile(`n\d+ --> n\d+`).FindAllString(draw(t, graph.Mermaid, loadOrders(t)), -1)
	require.Equal(t, []string{"n8 --> n9", "n1 --> n4", "n4 --> n5", "n5 --> n10"}, arrows, "only stages in order are joined")
}

func TestBoxesAreNestedOrApart(t *testing.T) {
	rects := parse(t, loadOrders(t)).Rects
	require.Len(t, rects, 13)
	for i, a := range rects {
		for _, b := range rects[i+1:] {
			inside := a.X < b.X && a.Y < b.Y && b.X+b.Width < a.X+a.Width && b.Y+b.Height < a.Y+a.Height
			apart := a.X+a.Width < b.X || b.X+b.Width < a.X || a.Y+a.Height < b.Y || b.Y+b.Height < a.Y
			require.True(t, inside || apart, "%v and %v overlap", a, b)
		}
	}
}

func TestRunShowsStatusesAndTheUndoPath(t *testing.T) {
	charge, alert := stage("charge", flow.Failed, 0), stage("alert", flow.Success, 0)
	charge.Error, alert.Hook = "card declined\nsecond line", flow.HookCancel
	diagram := graph.OfRun(&flow.Report{ID: "r1", Flow: "order", Status: flow.Cancelled, Stages: []*flow.StageReport{
		stage("reserve", flow.Cancelled, 2), stage("pack", flow.Cancelled, 1), charge, stage("ship", flow.Skipped, 0), alert,
	}})
	require.Contains(t, draw(t, graph.Mermaid, diagram), "n2 -. undo .-> n1\n")
	require.Equal(t, 1, strings.Count(draw(t, graph.SVG, diagram), "url(#undo)"))
	picture := parse(t, diagram)
	require.Subset(t, picture.Texts, []string{"run r1", "CANCELLED, undo 1", "FAILED", "card declined", "on_cancel: alert"})
	fills := map[string]bool{}
	for _, rect := range picture.Rects[1:] {
		fills[rect.Fill] = true
	}
	require.Len(t, fills, 4, "one colour for each status")
}

func TestLongForEachIsFoldedAroundItsFailure(t *testing.T) {
	shops := &flow.StageReport{ID: "shops", Type: flow.KindForEach, Status: flow.Cancelled}
	for i := range 10_000 {
		bill := stage("bill", flow.Cancelled, 7000-i)
		if i == 7000 {
			bill.Status, bill.Error = flow.Failed, "no such shop"
		} else if i > 7000 {
			bill = stage("bill", flow.Skipped, 0)
		}
		shops.Stages = append(shops.Stages, &flow.StageReport{ID: fmt.Sprint(i), Type: flow.KindFlow, Status: bill.Status, Stages: []*flow.StageReport{bill}})
	}
	picture := parse(t, graph.OfRun(&flow.Report{Flow: "billing", Stages: []*flow.StageReport{shops}}))
	require.Len(t, picture.Rects, 10)
	require.Subset(t, picture.Texts, []string{"0", "6999 CANCELLED", "7000", "no such shop", "2998 SKIPPED", "9999"})
}

func TestHostileTextStaysText(t *testing.T) {
	for hostile, shown := range map[string]string{
		`</text><script>alert(1)</script>`: `</text><script>alert(1)</script>`,
		`"] --> x; click x "a" %% &amp;`:   `"] --> x; click x "a" %% &amp;`,
		"`**b**` $$x$$ direction LR":       "`**b**` $$x$$ direction LR",
		"\x1b[2J\x00\xff\u202e":            `\x1b[2J\x00` + "\uFFFD" + `\u202e`,
	} {
		failed := stage(hostile, flow.Failed, 0)
		failed.Error = hostile
		diagram := graph.OfRun(&flow.Report{ID: hostile, Flow: "f", Stages: []*flow.StageReport{failed}})
		require.Subset(t, parse(t, diagram).Texts, []string{shown, "run " + shown})
		chart := draw(t, graph.Mermaid, diagram)
		require.Regexp(t, `(?m)^ +n1\["([\w ,.-]|#\d+;|<br>)+"\]$`, chart)
		require.NotContains(t, chart, "direction LR")
	}
}

func TestWriteErrorIsReported(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "closed"))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.ErrorIs(t, graph.SVG(file, loadOrders(t)), os.ErrClosed)
	require.ErrorIs(t, graph.Mermaid(file, loadOrders(t)), os.ErrClosed)
}
