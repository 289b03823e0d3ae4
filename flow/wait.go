package flow

import "time"

// DefaultStuckAfter is how long a wait is quiet before the sweep runs its check.
const DefaultStuckAfter = 5 * time.Minute

// Join says when a cascade of waits fires.
type Join string

// The two kinds of cascade.
const (
	JoinAll Join = "all"
	JoinAny Join = "any"
)

// Trigger is what a wait or a stream waits for. A wait with no file, event or join is a timer.
type Trigger struct {
	// File is a pattern for the whole name, with *, ? and {capture}.
	File  string        `json:"file,omitempty"`
	Event string        `json:"event,omitempty"`
	Count int           `json:"count,omitempty"`
	For   time.Duration `json:"for,omitempty"`
	Join  Join          `json:"join,omitempty"`
	// From is the first offset of a stream.
	From       *int64        `json:"from,omitempty"`
	StuckAfter time.Duration `json:"stuck_after,omitempty"`
	// Continue makes the wait succeed at its timeout, with what has come.
	Continue bool `json:"continue,omitempty"`
}

// Waited is the result of a wait, found in the data under the wait's id. A
// cascade's result has, beside TimedOut and Missing, one entry for each child that fired.
type Waited struct {
	// Arrival is the file or event of a wait for one.
	*Arrival
	// Files or Events hold what a counter received. Events is also the batch of a stream.
	Files  []Arrival `json:"files,omitempty"`
	Events []Arrival `json:"events,omitempty"`
	// Count is the number of arrivals so far.
	Count int `json:"count"`
	// Checked is true when the wait's check fired it.
	Checked  bool `json:"checked"`
	TimedOut bool `json:"timed_out"`
	// Missing names what had not come by the timeout.
	Missing []string `json:"missing,omitempty"`
}

// WaitFile waits for a file whose name matches pattern.
func WaitFile(id, pattern string) *Node { return wait(id, Trigger{File: pattern}) }

// WaitEvent waits for an event, sent before or after the wait begins.
func WaitEvent(id, event string) *Node { return wait(id, Trigger{Event: event}) }

// WaitFor waits for a length of time.
func WaitFor(id string, duration time.Duration) *Node { return wait(id, Trigger{For: duration}) }

// WaitUntil waits for a moment that is computed from the context.
func WaitUntil(id string, moment func(ctx *Context) (time.Time, error)) *Node {
	return wait(id, Trigger{}).Compute(FuncTime, erase(moment))
}

// WaitAll fires when each of the waits has.
func WaitAll(id string, waits ...*Node) *Node { return wait(id, Trigger{Join: JoinAll}, waits...) }

// WaitAny fires when one of the waits does. The others consume nothing.
func WaitAny(id string, waits ...*Node) *Node { return wait(id, Trigger{Join: JoinAny}, waits...) }

// Stream runs body for each batch of the named events, until [Node.Until] holds.
// The body finds the batch in the data under id, as a [Waited]. A batch that the
// body has finished is committed: a later failure does not undo it.
func Stream(id, event string, body ...Stage) *Node {
	node := group(KindStream, id, []Stage{New(bodyID, body...)})
	node.shape.Trigger.Event = event
	return node
}

func wait(id string, trigger Trigger, children ...*Node) *Node {
	return &Node{shape: Shape{ID: id, Kind: KindWait, Trigger: trigger}, children: children}
}

// Where narrows a wait for a file to those whose captures have the given values.
func (n *Node) Where(captures func(ctx *Context) (map[string]string, error)) *Node {
	return n.only("Where", KindWait).Compute(FuncWhere, erase(captures))
}

// Key narrows a wait for events to those sent with the given key. Without it, any key matches.
func (n *Node) Key(key func(ctx *Context) (string, error)) *Node {
	return n.only("Key", KindWait, KindStream).Compute(FuncKey, erase(key))
}

// Count makes a wait fire once that many distinct files or events have come.
func (n *Node) Count(count int) *Node {
	return n.only("Count", KindWait).with(func(n *Node) { n.shape.Trigger.Count = count })
}

// Until ends a stream when done holds. It is asked after each batch.
func (n *Node) Until(done func(ctx *Context) (bool, error)) *Node {
	return n.only("Until", KindStream).Compute(FuncUntil, erase(done))
}

// FromOffset sets the first offset of a stream. Without it the stream begins at 0 or 1, whichever is there.
func (n *Node) FromOffset(offset int64) *Node {
	return n.only("FromOffset", KindStream).with(func(n *Node) { n.shape.Trigger.From = &offset })
}

// Check asks the source of truth whether the awaited thing has happened. The
// sweep calls it once the wait has been quiet for [Node.StuckAfter], and a yes fires the wait.
func (n *Node) Check(holds func(ctx *Context) (bool, error)) *Node {
	return n.only("Check", KindWait, KindStream).Compute(FuncCheck, erase(holds))
}

// StuckAfter sets how long a wait is quiet before its check runs.
func (n *Node) StuckAfter(quiet time.Duration) *Node {
	return n.only("StuckAfter", KindWait, KindStream).with(func(n *Node) { n.shape.Trigger.StuckAfter = quiet })
}

// ContinueOnTimeout makes a wait succeed at its timeout, with what has come by then.
func (n *Node) ContinueOnTimeout() *Node {
	return n.only("ContinueOnTimeout", KindWait, KindStream).with(func(n *Node) { n.shape.Trigger.Continue = true })
}
