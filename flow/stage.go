package flow

// Stage is a unit of work. It may also implement [Recoverer], [Canceller],
// [FailureCanceller], [Named] and the five listeners.
//
// A stage that a worker's death cuts off is run again with the same
// [Info.Key], so Execute should be safe to repeat.
type Stage interface {
	Execute(ctx *Context) error
}

// Named gives a stage its id. Without it, the id is the type's name in snake case.
type Named interface {
	ID() string
}

// Recoverer gets a second chance when Execute has failed.
type Recoverer interface {
	Recover(ctx *Context) error
}

// Canceller undoes what Execute did.
type Canceller interface {
	Cancel(ctx *Context) error
}

// FailureCanceller decides whether a stage that failed is undone too.
type FailureCanceller interface {
	CancelIfFailed(ctx *Context) bool
}

// StartListener is told before Execute. A listener's error is logged and changes nothing.
type StartListener interface {
	OnStart(ctx *Context) error
}

// SuccessListener is told when the stage has succeeded or recovered.
type SuccessListener interface {
	OnSuccess(ctx *Context) error
}

// ErrorListener is told when the stage has failed for good.
type ErrorListener interface {
	OnError(ctx *Context, cause error) error
}

// CancelListener is told when the stage has been undone.
type CancelListener interface {
	OnCancel(ctx *Context) error
}

// CancelErrorListener is told when the stage's undo has failed.
type CancelErrorListener interface {
	OnCancelError(ctx *Context, cause error) error
}

// Action is a function that does or undoes a stage's work.
type Action func(ctx *Context) error

// Execute makes an Action a [Stage].
func (a Action) Execute(ctx *Context) error { return a(ctx) }

// Listeners holds the five listeners as functions. Any of them may be nil.
type Listeners struct {
	OnStart       Action
	OnSuccess     Action
	OnError       func(ctx *Context, cause error) error
	OnCancel      Action
	OnCancelError func(ctx *Context, cause error) error
}

// Code is the part of a node that stays on the worker. A run's history holds
// only the node's [Shape], and the worker finds the code by the node's place.
type Code struct {
	Execute        Action
	Recover        Action
	Cancel         Action
	CancelIfFailed func(ctx *Context) bool
	Listeners
	// Funcs compute what a node needs from the context, by name.
	Funcs map[string]Computation
}

// Computation derives a JSON value from the context. Its result is recorded.
type Computation func(ctx *Context) (any, error)

// The names of the computations that the built-in kinds use.
const (
	FuncIf     = "if"
	FuncParams = "params"
	FuncItems  = "items"
	FuncPlan   = "plan"
	FuncWhere  = "where"
	FuncKey    = "key"
	FuncTime   = "time"
	FuncUntil  = "until"
	FuncCheck  = "check"
)

func codeOf(stage Stage) *Code {
	code := &Code{Execute: stage.Execute}
	if s, ok := stage.(Recoverer); ok {
		code.Recover = s.Recover
	}
	if s, ok := stage.(Canceller); ok {
		code.Cancel = s.Cancel
	}
	if s, ok := stage.(FailureCanceller); ok {
		code.CancelIfFailed = s.CancelIfFailed
	}
	if s, ok := stage.(StartListener); ok {
		code.OnStart = s.OnStart
	}
	if s, ok := stage.(SuccessListener); ok {
		code.OnSuccess = s.OnSuccess
	}
	if s, ok := stage.(ErrorListener); ok {
		code.OnError = s.OnError
	}
	if s, ok := stage.(CancelListener); ok {
		code.OnCancel = s.OnCancel
	}
	if s, ok := stage.(CancelErrorListener); ok {
		code.OnCancelError = s.OnCancelError
	}
	return code
}
