package flow

import (
	"iter"
	"time"
)

// Report is the state of a run and of each of its stages.
type Report struct {
	ID     string `json:"id"`
	Flow   string `json:"flow"`
	Status Status `json:"status"`
	Params Data   `json:"params,omitempty"`
	Data   Data   `json:"data"`
	// Error sums up Failure and UndoFailures in words.
	Error   string   `json:"error"`
	Failure *Failure `json:"failure,omitempty"`
	// UndoFailures holds the first of the undos that failed. Stages shows them all.
	UndoFailures []*Failure `json:"undo_failures,omitempty"`
	// Stages ends with the hooks that ran.
	Stages []*StageReport `json:"stages"`
	// Files and Events are what the run consumed. The finished batches of a stream are left out.
	Files  []Consumed `json:"files"`
	Events []Consumed `json:"events,omitempty"`
	// Attempts holds the earlier attempts of a run that was retried, or cancelled after it had closed.
	Attempts []Attempt `json:"attempts,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
}

// StageReport is the state of one node of a run.
type StageReport struct {
	ID string `json:"id"`
	// Type is the node's kind.
	Type      string `json:"type"`
	Status    Status `json:"status"`
	Error     string `json:"error"`
	ErrorType string `json:"error_type,omitempty"`
	// Hook is set when the node ran as a hook.
	Hook Hook `json:"hook,omitempty"`
	// WaitingFor says in words what a waiting stage lacks.
	WaitingFor string `json:"waiting_for,omitempty"`
	// Undoing is true while the node is being undone.
	Undoing bool `json:"undoing,omitempty"`
	// Undone is the stage's place in the order of undo, from 1. It is 0 if its cancel never ran.
	Undone  int            `json:"undone,omitempty"`
	Started time.Time      `json:"started,omitzero"`
	Ended   time.Time      `json:"ended,omitzero"`
	Stages  []*StageReport `json:"stages"`
}

// Consumed is a file or event in a run's own record.
type Consumed struct {
	Arrival
	// Stage is the path of the wait that consumed it. It is empty when it started the run.
	Stage    string    `json:"stage"`
	Consumed time.Time `json:"consumed"`
}

// Attempt is how an earlier attempt of a run ended.
type Attempt struct {
	Status Status    `json:"status"`
	Error  string    `json:"error"`
	Ended  time.Time `json:"ended"`
}

// All yields every stage with its depth, in the order of the printed report.
func (r *Report) All() iter.Seq2[int, *StageReport] {
	return func(yield func(int, *StageReport) bool) { walkStages(r.Stages, 0, yield) }
}

func walkStages(stages []*StageReport, depth int, yield func(int, *StageReport) bool) bool {
	for _, stage := range stages {
		if !yield(depth, stage) || !walkStages(stage.Stages, depth+1, yield) {
			return false
		}
	}
	return true
}

// Stage returns the first stage with the given id, or nil.
func (r *Report) Stage(id string) *StageReport {
	for _, stage := range r.All() {
		if stage.ID == id {
			return stage
		}
	}
	return nil
}
