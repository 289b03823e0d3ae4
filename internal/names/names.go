// Package names spells what Sluice calls its things in Temporal. Ids cannot hold
// a colon, so the names of two projects in one namespace never meet.
package names

import (
	"net/url"
	"regexp"
	"strings"
)

// Project is a project's name.
type Project string

// StatusAttribute is the search attribute that tells the ways in which a run can fail apart.
const StatusAttribute = "SluiceStatus"

// DefaultTaskQueue is how users name the task queue of stages that ask for none.
const DefaultTaskQueue = "default"

// WorkflowID is the Temporal workflow id of a run.
func (p Project) WorkflowID(run string) string { return string(p) + ":" + run }

// RunID is the inverse of WorkflowID.
func (p Project) RunID(workflowID string) string {
	return strings.TrimPrefix(workflowID, string(p)+":")
}

// TaskQueue is the Temporal task queue for a name that stages use. Runs are on the default one.
func (p Project) TaskQueue(name string) string {
	if name == "" || name == DefaultTaskQueue {
		return "sluice:" + string(p)
	}
	return "sluice:" + string(p) + ":" + name
}

// QueueID is the workflow id of the project's queues.
func (p Project) QueueID() string { return string(p) + "::queues" }

// QueueTaskQueue keeps the queues' work from waiting behind stages.
func (p Project) QueueTaskQueue() string { return p.TaskQueue(":queues") }

// ScheduleID is the id of a flow's schedule. It is ASCII because the server's
// own client, which runs the schedule, sends the id in a header as it is.
func (p Project) ScheduleID(flow string) string { return ASCII(p.TaskQueue(":schedule:" + flow)) }

// ScheduledFlow is the inverse of ScheduleID. Ours is false for a schedule that is not the project's.
func (p Project) ScheduledFlow(scheduleID string) (flow string, ours bool) {
	escaped, ours := strings.CutPrefix(scheduleID, p.ScheduleID(""))
	flow, err := url.PathUnescape(escaped)
	return flow, ours && err == nil
}

var beyondASCII = regexp.MustCompile(`[^ -~]+`)

// ASCII percent-encodes what a gRPC header cannot hold. Ids have no % of their own, so two never become one.
func ASCII(name string) string { return beyondASCII.ReplaceAllStringFunc(name, url.PathEscape) }
