package flow

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// ArrivalKind tells a file from an event.
type ArrivalKind string

// The two kinds of arrival.
const (
	FileArrival  ArrivalKind = "file"
	EventArrival ArrivalKind = "event"
)

// Arrival is a file or an event that came from outside.
type Arrival struct {
	// ID is the correlation id: Sluice's own for a file, the sender's for an event.
	ID    string      `json:"id"`
	Kind  ArrivalKind `json:"kind"`
	Name  string      `json:"name"`
	Added time.Time   `json:"added"`
	Inbox string      `json:"inbox,omitempty"`

	// Path is where a file's bytes are. A stage always gets a local path.
	Path string `json:"path,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Digest is the SHA-256 of a file's bytes, in hex.
	Digest string `json:"digest,omitempty"`
	// Captures are the parts of the name that the pattern's {captures} matched.
	Captures map[string]string `json:"captures,omitempty"`

	Key    string          `json:"key,omitempty"`
	Offset *int64          `json:"offset,omitempty"`
	Data   json.RawMessage `json:"data,omitempty"`
}

// CheckEvent reports what keeps the arrival from being a well-formed event.
func (a Arrival) CheckEvent() error {
	for _, part := range [][2]string{{"name", a.Name}, {"id", a.ID}, {"key", a.Key}} {
		if len(part[1]) > MaxIDLength || !utf8.ValidString(part[1]) {
			return fmt.Errorf("an event's %s must be UTF-8 text of at most %d bytes", part[0], MaxIDLength)
		}
	}
	switch {
	case a.Name == "" || a.ID == "":
		return errors.New("an event needs a name and an id")
	case len(a.Data) > MaxEventData:
		return fmt.Errorf("an event's data is %d bytes, over the limit of %d; send a file instead", len(a.Data), MaxEventData)
	case len(a.Data) > 0 && (!json.Valid(a.Data) || !utf8.Valid(a.Data)):
		return errors.New("an event's data must be JSON")
	case a.Offset != nil && *a.Offset < 0:
		return errors.New("an event's offset cannot be negative")
	}
	return nil
}

// ArrivalState is the queue that an arrival is in.
type ArrivalState string

// Every arrival is in exactly one of these states.
const (
	StateWaiting  ArrivalState = "waiting"
	StateConsumed ArrivalState = "consumed"
	StateError    ArrivalState = "error"
)

// Reason says why an arrival is in an error queue.
type Reason string

// The reasons for an error record.
const (
	ReasonUnexpected Reason = "unexpected" // no flow expects it
	ReasonCancelled  Reason = "cancelled"  // a user cancelled it while it waited
	ReasonExpired    Reason = "expired"    // it outlived the wait lifespan
	ReasonFailed     Reason = "failed"     // its run failed or was undone
	ReasonAbandoned  Reason = "abandoned"  // its run was terminated
	ReasonDuplicate  Reason = "duplicate"  // it repeats an earlier arrival
	ReasonChanged    Reason = "changed"    // its writer went on after it was taken
	ReasonUnreadable Reason = "unreadable" // a broker's message could not be read as an event
	ReasonOrphaned   Reason = "orphaned"   // its bytes were found in the store after its record was lost
)

// Record is an arrival's entry in the queues.
type Record struct {
	Arrival
	State  ArrivalState `json:"state"`
	Reason Reason       `json:"reason"`
	// Flow owns the queue that the record is in. It is empty in the global error queue.
	Flow string `json:"flow"`
	Run  string `json:"run"`
	// Stage is the path of the wait that expects or consumed it.
	Stage string `json:"stage,omitempty"`
	// Since is when the record entered its state.
	Since time.Time `json:"since"`
	// Original is the id of the arrival that a duplicate repeats.
	Original string `json:"original,omitempty"`
	Detail   string `json:"detail,omitempty"`
	// Story holds the record's earlier states, oldest first.
	Story []Chapter `json:"story,omitempty"`
}

// Chapter is a state that a record was in.
type Chapter struct {
	Since  time.Time    `json:"since"`
	State  ArrivalState `json:"state"`
	Reason Reason       `json:"reason,omitempty"`
	Run    string       `json:"run,omitempty"`
}

// Duplicates says which files of an inbox count as repeats.
type Duplicates string

// The duplicate policies. The zero value is DuplicatesName.
const (
	DuplicatesName    Duplicates = "name"    // same name and same bytes
	DuplicatesContent Duplicates = "content" // same bytes
	DuplicatesAllow   Duplicates = "allow"   // none
)

// Delivery is an arrival on its way from an inbox to the queues.
type Delivery struct {
	Arrival
	Duplicates Duplicates `json:"duplicates,omitempty"`
	// DuplicateWindow is how far back a repeat is looked for. The default is an hour.
	DuplicateWindow time.Duration `json:"duplicate_window,omitempty"`
	// Reason, if set, sends the arrival straight to the error queue, with Detail as the cause.
	Reason Reason `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
}
