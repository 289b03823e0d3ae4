package flow

import (
	"slices"
	"time"
)

// Starts is what starts a top-level flow by itself.
type Starts struct {
	// Files are patterns. Their captures become parameters.
	Files    []string
	Events   []string
	Schedule *Schedule
}

// Schedule starts a flow at set times.
type Schedule struct {
	// Cron has five fields, or is a shorthand such as @daily or @every 10m.
	Cron string
	// TimeZone is an IANA name. The default is UTC.
	TimeZone string
	// Overlap defaults to OverlapAllow.
	Overlap Overlap
	// CatchUp is how late a start that was missed while the server was down is still made.
	// The default makes up for the latest one: it is the time between two starts, up to 24 hours.
	CatchUp time.Duration
}

// Overlap says what a schedule does when its previous run has not ended.
type Overlap string

// The overlap policies.
const (
	OverlapAllow Overlap = "allow"
	OverlapSkip  Overlap = "skip"
	OverlapQueue Overlap = "queue"
)

// OnFile starts one run of the flow for each file that matches pattern.
func (n *Node) OnFile(pattern string) *Node {
	return n.only("OnFile", KindFlow).with(func(n *Node) { n.starts.Files = append(slices.Clip(n.starts.Files), pattern) })
}

// OnEvent starts one run of the flow for each event of that name.
func (n *Node) OnEvent(event string) *Node {
	return n.only("OnEvent", KindFlow).with(func(n *Node) { n.starts.Events = append(slices.Clip(n.starts.Events), event) })
}

// OnSchedule starts the flow at set times.
func (n *Node) OnSchedule(schedule Schedule) *Node {
	return n.only("OnSchedule", KindFlow).with(func(n *Node) { n.starts.Schedule = &schedule })
}

// Route says which flow, and which of its stages, expects a file or an event.
type Route struct {
	Flow string `json:"flow"`
	// Stage is the path of the wait inside the flow. It is empty when the arrival starts the flow.
	Stage string `json:"stage,omitempty"`
	File  string `json:"file,omitempty"`
	Event string `json:"event,omitempty"`
}
