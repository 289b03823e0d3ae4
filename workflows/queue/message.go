// Package queue keeps a project's wait queues, error queues and triggers as
// records in one workflow. All of it is deterministic and does no I/O.
//
// The state is a pure function of the messages that the workflow has been
// signalled, so a client can compute it from the history with no worker running.
// Every message can be applied twice without harm.
package queue

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/pattern"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Message is one request to the queues. One field is set.
type Message struct {
	Settings *Settings      `json:"settings,omitempty"`
	Arrive   *flow.Delivery `json:"arrive,omitempty"`

	Register *Trigger `json:"register,omitempty"`
	Ack      *Ack     `json:"ack,omitempty"`
	Settle   *Settle  `json:"settle,omitempty"`
	Commit   *Commit  `json:"commit,omitempty"`
	Close    *Close   `json:"close,omitempty"`
	Reclaim  *Reclaim `json:"reclaim,omitempty"`

	// Cancel and Changed hold the key of a record.
	Cancel  string   `json:"cancel,omitempty"`
	Changed string   `json:"changed,omitempty"`
	Requeue *Requeue `json:"requeue,omitempty"`
	Resend  *Wait    `json:"resend,omitempty"`
}

// The default lifespans and windows.
const (
	DefaultWaitLifespan    = 7 * 24 * time.Hour
	DefaultErrorLifespan   = 30 * 24 * time.Hour
	DefaultDuplicateWindow = time.Hour
	// EventWindow is how long the id of a consumed event keeps out its repeats.
	EventWindow = 24 * time.Hour
)

// Settings is what the queues need to know of the project.
type Settings struct {
	Routes        []flow.Route  `json:"routes"`
	WaitLifespan  time.Duration `json:"wait_lifespan,omitempty"`
	ErrorLifespan time.Duration `json:"error_lifespan,omitempty"`
	// HistoryLength replaces the number of events after which the workflow continues as new. Tests lower it.
	HistoryLength int `json:"history_length,omitempty"`
}

// Wait names one registration of one wait.
type Wait struct {
	Run   string `json:"run"`
	Stage string `json:"stage"`
	// Token grows with each registration that a run makes, which tells late messages from current ones.
	Token int64 `json:"token"`
}

func (w Wait) id() string { return w.Run + "\x00" + w.Stage }

// Trigger is a wait as its run registers it.
type Trigger struct {
	Wait
	Flow string `json:"flow"`
	// Root is the path of the cascade that the wait is part of.
	Root    string `json:"root,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Execution is the Temporal run id of the history that registered it.
	Execution string    `json:"execution,omitempty"`
	Since     time.Time `json:"since"`
	Deadline  time.Time `json:"deadline,omitzero"`
	// Started is when the run began.
	Started time.Time `json:"started,omitzero"`
	// Closing asks for an offer even of nothing, since the wait's time is up.
	Closing bool `json:"closing,omitempty"`

	File  string            `json:"file,omitempty"`
	Where map[string]string `json:"where,omitempty"`
	Event string            `json:"event,omitempty"`
	Key   *string           `json:"key,omitempty"`
	Count int               `json:"count,omitempty"`
	// Due is the time of a timer, which the run keeps itself.
	Due time.Time `json:"due,omitzero"`

	Stream bool   `json:"stream,omitempty"`
	From   *int64 `json:"from,omitempty"`
	// Before counts the events of the stream's earlier batches.
	Before int `json:"before,omitempty"`

	// Over is true for a wait that has ended before its cascade. It takes nothing more, and holds only what is in Keep.
	Over bool     `json:"over,omitempty"`
	Keep []string `json:"keep,omitempty"`

	// Check is the call that asks the source of truth. The queues only keep it for the sweep.
	Check      json.RawMessage `json:"check,omitempty"`
	StuckAfter time.Duration   `json:"stuck_after,omitempty"`
}

// Wants is the number of arrivals that fire the trigger.
func (t *Trigger) Wants() int { return max(1, t.Count) }

// Validate reports why no arrival could ever match the trigger.
func (t *Trigger) Validate() error {
	if t.Key != nil && len(*t.Key) > flow.MaxIDLength {
		return fmt.Errorf("the key is longer than %d bytes, so no event can have it", flow.MaxIDLength)
	}
	for _, name := range values.Keys(t.Where) {
		if value := t.Where[name]; value == "" || len(value) > pattern.MaxLength || pattern.Fill(t.File, map[string]string{name: ""}) == t.File {
			return fmt.Errorf("no file that matches %q can have %s = %.300q", t.File, name, value)
		}
	}
	return nil
}

// Describe names what the trigger lacks when it has received got arrivals. A single file is named by its name alone.
func (t *Trigger) Describe(got int) string {
	what := pattern.Fill(t.File, t.Where)
	switch {
	case t.File == "" && t.Event == "":
		return "the time " + t.Due.UTC().Format(time.RFC3339)
	case t.Stream:
		what = "stream " + t.Event
	case t.Event != "":
		what = "event " + t.Event
	}
	if t.Key != nil {
		what += " with key " + strconv.Quote(*t.Key)
	}
	if t.Count > 1 {
		what += fmt.Sprintf(" (%d of %d have come)", got, t.Count)
	}
	return what
}

// Ack confirms that a run has received the first Upto arrivals held for its wait.
type Ack struct {
	Wait
	Upto int `json:"upto"`
}

// Settle ends a wait. The arrivals in Keep are consumed, and any others held for it are released.
type Settle struct {
	Wait
	Keep []string `json:"keep,omitempty"`
}

// Commit makes a stream's batch final and moves the stream's position past it.
type Commit struct {
	Run string `json:"run"`
	// Stage is the stream's path. Keys also lists what the waits in its body consumed.
	Stage string   `json:"stage"`
	Keys  []string `json:"keys"`
}

// Close reports the end of a run's attempt.
type Close struct {
	Run     string `json:"run"`
	Attempt int    `json:"attempt,omitempty"`
	// Reason is empty for a run that succeeded.
	Reason flow.Reason `json:"reason,omitempty"`
	// Keep lists what the run's own record shows as consumed.
	Keep    []string `json:"keep,omitempty"`
	Changed []string `json:"changed,omitempty"`
}

// Reclaim takes a run's arrivals back from the error queue for another attempt, all of them or none.
type Reclaim struct {
	Run     string   `json:"run"`
	Attempt int      `json:"attempt"`
	Keys    []string `json:"keys"`
}

// Requeue routes an error record afresh.
type Requeue struct {
	Key string `json:"key"`
	// After is the record's Requeues when the user looked, so that two requests at once count as one.
	After int `json:"after,omitempty"`
	// Size and Digest replace those of a file that has changed.
	Size   int64  `json:"size,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// OfferSignal is the signal that carries an [Offer] to a run.
const OfferSignal = flow.ReservedPrefix + "offer"

// Offer brings a run the arrivals that are held for one of its waits, or the news that the wait's check said yes.
type Offer struct {
	Wait
	Arrivals []flow.Arrival `json:"arrivals,omitempty"`
	Upto     int            `json:"upto,omitempty"`
	Checked  bool           `json:"checked,omitempty"`
	// Last tells a closing trigger that nothing else is held for it.
	Last bool `json:"last,omitempty"`
}

// Start asks for the one run of a flow that an arrival starts.
type Start struct {
	Flow    string       `json:"flow"`
	Run     string       `json:"run"`
	Arrival flow.Arrival `json:"arrival"`
}

// Key identifies an arrival in the queues. A sender's event id counts only within one name and key.
func Key(arrival flow.Arrival) string {
	if arrival.Kind == flow.FileArrival {
		return arrival.ID
	}
	return strconv.Quote(arrival.Name) + strconv.Quote(arrival.Key) + arrival.ID
}

// Keys returns the key of each arrival in a run's record.
func Keys(taken ...[]flow.Consumed) (keys []string) {
	for _, list := range taken {
		for _, consumed := range list {
			keys = append(keys, Key(consumed.Arrival))
		}
	}
	return keys
}
