package workflows

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/names"
	"github.com/sluiceflow/sluice/workflows/values"
)

// The activities that a run uses besides its stages, whose activity type is their id.
const (
	// InlineActivity is a [Call] made as a local activity.
	InlineActivity = flow.ReservedPrefix + "inline"
	// BatchActivity makes a row of inline calls, each with the changes of those before, and returns the results of those that it got to.
	BatchActivity = flow.ReservedPrefix + "batch"
	// DefineActivity asks the worker for the [Definition] of a run that was started without one.
	DefineActivity = flow.ReservedPrefix + "define"
	// RecordActivity does nothing. Waiting for it makes Temporal record the inline stages so far.
	RecordActivity = flow.ReservedPrefix + "record"
	// LostActivity reports whether a workflow task of the run has failed or timed out since the last one that was recorded.
	LostActivity = flow.ReservedPrefix + "lost"
	// PostActivity sends messages to the project's queues.
	PostActivity = flow.ReservedPrefix + "post"
	// VerifyActivity returns those of the given files that have changed since they were taken.
	VerifyActivity = flow.ReservedPrefix + "verify"
)

// The queries that a run answers.
const (
	// ReportQuery returns the [flow.Report].
	ReportQuery = "report"
	// LayerQuery returns the entries of the layer of values with the given id.
	LayerQuery = flow.ReservedPrefix + "layer"
	// ResumeQuery returns the [Input] of the attempt that follows a closed run, given its [Resumption].
	ResumeQuery = flow.ReservedPrefix + "resume"
)

// The entries of a run's memo, which a client reads without a worker.
const (
	// StatusMemo holds the status of a run that did not succeed.
	StatusMemo = "status"
	// AttemptMemo counts the run's earlier attempts.
	AttemptMemo = "earlier_attempts"
	// WaitsMemo counts the waits that the queues should know of.
	WaitsMemo = "waits"
)

// RecheckSignal makes a run register its waits again.
const RecheckSignal = flow.ReservedPrefix + "recheck"

// The methods of a stage. Any other method of a [Call] is the name of a computation.
const (
	MethodExecute = "execute"
	MethodCancel  = "cancel"
)

// HeartbeatTimeout is how long a stage's worker can be silent before it counts as dead.
const HeartbeatTimeout = 10 * time.Second

// FilePrefix starts the stand-in for a file's path in a run's data. The id, a
// slash and the name follow. Each worker puts in a path of its own, so a run can move between hosts.
const FilePrefix = "sluice-file:"

// FileStandIn returns the stand-in for the path of a file.
func FileStandIn(id, name string) string { return FilePrefix + id + "/" + name }

// Definition is what a run keeps of the project that it started with.
type Definition struct {
	Shape *flow.Shape `json:"shape,omitempty"`
	// Version names the project's files as they were.
	Version string `json:"version,omitempty"`
	// Indexed is true where the namespace has the status search attribute.
	Indexed bool `json:"indexed,omitempty"`
	// HistoryLength replaces the number of events after which the run continues as new. Tests lower it.
	HistoryLength int `json:"history_length,omitempty"`
}

// Input starts a run, or continues one.
type Input struct {
	Project names.Project `json:"project"`
	Params  flow.Data     `json:"params,omitempty"`
	// Arrival is the file or event that started the run.
	Arrival *flow.Arrival `json:"arrival,omitempty"`
	// TimeZone is that of the schedule that started the run.
	TimeZone string `json:"time_zone,omitempty"`
	Definition
	State *State `json:"state,omitempty"`
}

// Call asks a worker to run one method of one node. It names code and never holds any.
type Call struct {
	Run      string    `json:"run"`
	Flow     string    `json:"flow"`
	Version  string    `json:"version,omitempty"`
	Started  time.Time `json:"started"`
	TimeZone string    `json:"time_zone,omitempty"`
	// Round counts the run's earlier attempts.
	Round int `json:"round,omitempty"`

	Ref    string `json:"ref"`
	Path   string `json:"path"`
	Within string `json:"within,omitempty"`
	Method string `json:"method"`
	Key    string `json:"key"`

	// Tried counts the earlier attempts of this call, and More says whether another can follow.
	Tried   int           `json:"tried,omitempty"`
	More    bool          `json:"more,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Once is true for a call that Temporal does not try again.
	Once      bool `json:"once,omitempty"`
	MaxOutput int  `json:"max_output,omitempty"`

	Params values.View `json:"params,omitzero"`
	Data   values.View `json:"data,omitzero"`
	// Later is the newest data, from which a cancel gets the keys that were added since its stage.
	Later values.View `json:"later,omitzero"`
}

// StageID is the id of the node that the call is for.
func (c *Call) StageID() string { return c.Path[strings.LastIndexAny(c.Path, "/:")+1:] }

// Result is how one attempt of a [Call] ended.
type Result struct {
	flow.Changes
	// Value is what a computation returned.
	Value     json.RawMessage `json:"value,omitempty"`
	Failure   *flow.Failure   `json:"failure,omitempty"`
	Recovered bool            `json:"recovered,omitempty"`
	// Undo asks for the stage's cancel although it failed.
	Undo bool `json:"undo,omitempty"`
	// Stopped is true when the attempt ended because the run told it to.
	Stopped bool `json:"stopped,omitempty"`
	// CutOff counts the attempts before this one that a worker's death ended.
	CutOff int `json:"cut_off,omitempty"`
}
