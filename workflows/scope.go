package workflows

import (
	"encoding/json"
	"fmt"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/workflows/values"
)

// Scope is the data as one line of work sees it.
type Scope struct {
	data values.Values
	// changed gathers what was written since a fork. It is nil on the run's own scope.
	changed values.Patch
}

// Data returns the current data.
func (s *Scope) Data() flow.Source { return s.data }

// Set writes a JSON value for the steps that follow.
func (s *Scope) Set(key string, value any) error {
	raw, err := marshal(value)
	if err != nil {
		return err
	}
	return s.Apply(flow.Changes{Set: flow.Data{key: raw}})
}

// Apply makes the changes, or none of them if the data would grow past its limit.
func (s *Scope) Apply(changes flow.Changes) error {
	data := s.data.With(changes)
	if data.Size() > flow.MaxContext {
		return tooLarge("the run's data", data.Size())
	}
	s.data = data
	if s.changed != nil {
		s.changed.Add(changes)
	}
	return nil
}

// Fork returns a scope for a branch, which starts from the same data and keeps its changes to itself.
func (s *Scope) Fork() *Scope {
	s.data = s.data.ForBranches()
	return &Scope{data: s.data, changed: values.Patch{}}
}

// Join takes in what each branch changed. On a clash the later branch wins.
func (s *Scope) Join(branches ...*Scope) error {
	all := values.Patch{}
	for _, branch := range branches {
		all.Add(branch.changed.Changes())
	}
	return s.Apply(all.Changes())
}

func tooLarge(what string, size int) error {
	return &flow.Failure{
		Type:    flow.FailureLimit,
		Message: fmt.Sprintf("%s would be %d bytes, over the limit of %d; keep large data in files and pass their paths", what, size, flow.MaxContext),
	}
}

// marshal and unmarshal are deterministic: encoding/json sorts the keys of a map.
//
//workflowcheck:ignore
func marshal(value any) (json.RawMessage, error) { return json.Marshal(value) }

//workflowcheck:ignore
func unmarshal(raw json.RawMessage, into any) error { return json.Unmarshal(raw, into) }
