package flow

// Status is the state of a run or of one of its stages.
type Status string

// The statuses of a run. A stage can have them too, except Unknown.
const (
	InProgress         Status = "IN_PROGRESS"
	Success            Status = "SUCCESS"
	Failed             Status = "FAILED"
	Cancelled          Status = "CANCELLED"
	CancellationFailed Status = "CANCELLATION_FAILED"
	Unknown            Status = "UNKNOWN"
)

// The statuses that only a stage has.
const (
	Pending             Status = "PENDING"
	Waiting             Status = "WAITING"
	Recovered           Status = "RECOVERED"
	Skipped             Status = "SKIPPED"
	CancellationIgnored Status = "CANCELLATION_IGNORED"
)

// Succeeded reports whether the work is done and has not been undone.
func (s Status) Succeeded() bool { return s == Success || s == Recovered }

// Live reports whether the work has begun and not ended.
func (s Status) Live() bool { return s == InProgress || s == Waiting }

// Strategy says what a flow does after one of its stages fails.
type Strategy string

const (
	// CancelOnError undoes the finished stages in reverse order. It is the default.
	CancelOnError Strategy = "cancel_on_error"
	// IgnoreOnError leaves the finished stages as they are.
	IgnoreOnError Strategy = "ignore_on_error"
)

// Hook names the moment at which a flow runs an extra node.
type Hook string

// The hooks of a flow.
const (
	HookError       Hook = "on_error"
	HookCancel      Hook = "on_cancel"
	HookCancelError Hook = "on_cancel_error"
	HookSkip        Hook = "on_skip"
)

// Hooks lists every hook in a fixed order.
func Hooks() []Hook { return []Hook{HookError, HookCancel, HookCancelError, HookSkip} }
