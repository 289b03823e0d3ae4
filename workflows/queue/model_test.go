package queue

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flow"
)

const (
	testWaitLifespan  = 3 * time.Hour
	testErrorLifespan = 8 * time.Hour
)

// TestMain fixes the seed. Flags on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func epoch() time.Time { return time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC) }

// newQueues expects in_{day} at a wait, job_{day} as the start of a flow, and the event row.
func newQueues() *State {
	state := New(Summary{})
	state.Apply(epoch(), []Message{{Settings: &Settings{
		Routes:       []flow.Route{{Flow: "load", Stage: "w", File: "in_{day}"}, {Flow: "job", File: "job_{day}"}, {Flow: "load", Stage: "rows", Event: "row"}},
		WaitLifespan: testWaitLifespan, ErrorLifespan: testErrorLifespan,
	}}})
	return state
}

func viaJSON[T any](t require.TestingT, value T) (decoded T) {
	raw, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(raw, &decoded))
	return decoded
}

// continued returns the queues as the next history begins with them.
func continued(t require.TestingT, state *State) *State {
	snapshot := viaJSON(t, state.Snapshot())
	input := Input{Summary: snapshot.Summary, Pages: make([]string, len(snapshot.Pages))}
	next, err := input.Restore(func(index int) (Page, error) { return snapshot.Pages[index], nil })
	require.NoError(t, err)
	return next
}

// model is the queues with plain lists and no index.
type model struct {
	now     time.Time
	files   []*modelFile
	waiters []*modelWaiter
}

type modelFile struct {
	flow.Arrival
	state    flow.ArrivalState
	reason   flow.Reason
	run      string
	since    time.Time
	requeues int
	final    bool
}

type modelWaiter struct {
	Trigger
	held []string
}

func (w *modelWaiter) wants(file *modelFile) bool {
	kind, _, _ := strings.Cut(w.File, "_")
	return len(w.held) < w.Wants() && strings.HasPrefix(file.Name, kind+"_"+w.Where["day"])
}

func (m *model) set(file *modelFile, state flow.ArrivalState, reason flow.Reason, run string) {
	file.state, file.reason, file.run, file.since = state, reason, run, m.now
}

func (m *model) hold(waiter *modelWaiter, file *modelFile) {
	waiter.held = append(waiter.held, file.ID)
	m.set(file, flow.StateConsumed, "", waiter.Run)
}

func (m *model) route(file *modelFile) {
	longest := slices.IndexFunc(m.waiters, func(waiter *modelWaiter) bool { return waiter.wants(file) })
	switch {
	case longest >= 0:
		m.hold(m.waiters[longest], file)
	case strings.HasPrefix(file.Name, "job_") && file.requeues == 0:
		m.set(file, flow.StateConsumed, "", "job-"+file.ID)
	case strings.HasPrefix(file.Name, "job_"):
		m.set(file, flow.StateConsumed, "", fmt.Sprintf("job-%s-%d", file.ID, file.requeues+1))
	case strings.HasPrefix(file.Name, "in_"):
		m.set(file, flow.StateWaiting, "", "")
	default:
		m.set(file, flow.StateError, flow.ReasonUnexpected, "")
	}
}

func (m *model) file(id string) *modelFile {
	return m.files[slices.IndexFunc(m.files, func(file *modelFile) bool { return file.ID == id })]
}

// withdraw removes a run's waiter and routes what it held and does not keep.
func (m *model) withdraw(run string, keep []string) {
	at := slices.IndexFunc(m.waiters, func(waiter *modelWaiter) bool { return waiter.Run == run })
	if at < 0 {
		return
	}
	held := m.waiters[at].held
	m.waiters = slices.Delete(m.waiters, at, at+1)
	for _, id := range held {
		if !slices.Contains(keep, id) {
			m.route(m.file(id))
		}
	}
}

// machine applies each step to the queues and to the model.
type machine struct {
	model
	queues *State
	count  int
	// offered and started hold what the queues have dispatched.
	offered map[string][]string
	started map[string]bool
}

// send applies a message once or twice, as an activity that is tried again would.
func (m *machine) send(t *rapid.T, message Message) {
	for range rapid.IntRange(1, 2).Draw(t, "times") {
		m.queues.Apply(m.now, []Message{viaJSON(t, message)})
	}
}

func (m *machine) nextID(prefix string) string {
	m.count++
	return prefix + strconv.Itoa(m.count)
}

func pick[T any](t *rapid.T, items []T) T {
	if len(items) == 0 {
		t.Skip("there is nothing to pick")
	}
	return items[rapid.IntRange(0, len(items)-1).Draw(t, "index")]
}

func (m *machine) arrive(t *rapid.T) {
	file := &modelFile{Arrival: flow.Arrival{
		ID: m.nextID("f"), Kind: flow.FileArrival, Added: m.now, Size: 1,
		Name: pick(t, []string{"in_1", "in_2", "job_1", "stray"}), Digest: pick(t, []string{"a", "b", "c"}),
	}}
	if slices.ContainsFunc(m.files, func(other *modelFile) bool {
		return other.Name == file.Name && other.Digest == file.Digest && other.state != flow.StateError && m.now.Sub(other.Added) < time.Hour
	}) {
		m.set(file, flow.StateError, flow.ReasonDuplicate, "")
	} else {
		m.route(file)
	}
	m.files = append(m.files, file)
	m.send(t, Message{Arrive: &flow.Delivery{Arrival: file.Arrival}})
}

func (m *machine) wait(t *rapid.T) {
	waiter := &modelWaiter{Trigger: Trigger{
		Wait: Wait{Run: m.nextID("r"), Stage: "w", Token: 1}, Flow: "load", Since: epoch().Add(time.Duration(m.count)),
		File: pick(t, []string{"in_{day}", "in_{day}", "job_{day}"}), Count: rapid.IntRange(0, 3).Draw(t, "count"),
		Where: pick(t, []map[string]string{nil, {"day": "1"}, {"day": "2"}}),
	}}
	m.waiters = append(m.waiters, waiter)
	for _, file := range m.files {
		if file.state == flow.StateWaiting && waiter.wants(file) {
			m.hold(waiter, file)
		}
	}
	m.send(t, Message{Register: &waiter.Trigger})
}

// waitAgain is what a run does after it has continued as new: it has forgotten what it was offered.
func (m *machine) waitAgain(t *rapid.T) {
	waiter := pick(t, m.waiters)
	waiter.Token++
	delete(m.offered, waiter.Run)
	order := func(id string) int { return slices.Index(m.files, m.file(id)) }
	slices.SortFunc(waiter.held, func(a, b string) int { return order(a) - order(b) })
	m.send(t, Message{Register: &waiter.Trigger})
}

func (m *machine) settle(t *rapid.T) {
	waiter := pick(t, m.waiters)
	keep := waiter.held[:rapid.IntRange(0, len(waiter.held)).Draw(t, "kept")]
	m.withdraw(waiter.Run, keep)
	m.send(t, Message{Settle: &Settle{Wait: waiter.Wait, Keep: keep}})
}

func (m *machine) end(t *rapid.T) {
	var runs, keep []string
	for _, file := range m.files {
		if file.state == flow.StateConsumed && !file.final {
			runs = append(runs, file.run)
		}
	}
	run, reason := pick(t, runs), pick(t, []flow.Reason{"", flow.ReasonFailed, flow.ReasonAbandoned})
	m.withdraw(run, nil)
	for _, file := range m.files {
		if file.run != run {
			continue
		}
		if keep, file.final = append(keep, file.ID), reason == ""; !file.final {
			m.set(file, flow.StateError, reason, run)
		}
	}
	m.send(t, Message{Close: &Close{Run: run, Reason: reason, Keep: keep}})
}

func (m *machine) cancel(t *rapid.T) {
	file := pick(t, m.files)
	if file.state == flow.StateWaiting {
		m.set(file, flow.StateError, flow.ReasonCancelled, "")
	}
	m.send(t, Message{Cancel: file.ID})
}

func (m *machine) requeue(t *rapid.T) {
	file := pick(t, m.files)
	request := &Requeue{Key: file.ID, After: file.requeues}
	if file.state == flow.StateError {
		file.requeues++
		m.files = append(slices.DeleteFunc(m.files, func(other *modelFile) bool { return other == file }), file)
		m.route(file)
	}
	m.send(t, Message{Requeue: request})
}

func (m *machine) passTime(t *rapid.T) {
	m.now = m.now.Add(pick(t, []time.Duration{time.Minute, time.Hour, 2 * time.Hour, testErrorLifespan}))
	m.files = slices.DeleteFunc(m.files, func(file *modelFile) bool {
		if end := file.since.Add(testWaitLifespan); file.state == flow.StateWaiting && !end.After(m.now) {
			file.state, file.reason, file.since = flow.StateError, flow.ReasonExpired, end
		}
		return file.state == flow.StateError && !file.since.Add(testErrorLifespan).After(m.now)
	})
	m.send(t, Message{})
}

// dispatch empties the outbox, and checks that every run has then heard of all that it has.
func (m *machine) dispatch(t *rapid.T) {
	for m.queues.HasWork() {
		work, _ := m.queues.Work()
		for _, start := range work.Starts {
			require.False(t, m.started[start.Run], "run %s is started twice", start.Run)
			m.started[start.Run] = true
			m.queues.Started([]string{start.Run})
		}
		for _, offer := range work.Offers {
			for _, arrival := range offer.Arrivals {
				m.offered[offer.Run] = append(m.offered[offer.Run], arrival.ID)
			}
			m.send(t, Message{Ack: &Ack{Wait: offer.Wait, Upto: offer.Upto}})
		}
	}
	for _, waiter := range m.waiters {
		require.Equal(t, waiter.held, m.offered[waiter.Run], "offers to %s", waiter.Run)
	}
	for _, file := range m.files {
		if file.state == flow.StateConsumed && !file.final && strings.HasPrefix(file.run, "job-") {
			require.True(t, m.started[file.run], "run %s is never started", file.run)
		}
	}
}

func (m *machine) compare(t *rapid.T) {
	var want, got []string
	for _, file := range m.files {
		want = append(want, fmt.Sprintln(file.ID, file.state, file.reason, file.run, file.final))
	}
	for _, waiter := range m.waiters {
		want = append(want, fmt.Sprintln(waiter.Run, waiter.held))
	}
	weight := 0
	for _, entry := range m.queues.Entries() {
		got, weight = append(got, fmt.Sprintln(entry.ID, entry.State, entry.Reason, entry.Run, entry.Final)), weight+entry.weight()
	}
	for _, armed := range m.queues.Triggers() {
		got, weight = append(got, fmt.Sprintln(armed.Run, armed.Held)), weight+armed.weight()
	}
	require.Equal(t, want, got)
	require.Equal(t, weight, m.queues.weight)
}

func TestQueuesAgreeWithASimpleModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{model: model{now: epoch()}, queues: newQueues(), offered: map[string][]string{}, started: map[string]bool{}}
		t.Repeat(map[string]func(*rapid.T){
			"": m.compare, "arrive": m.arrive, "arrive more": m.arrive, "wait": m.wait, "wait again": m.waitAgain, "settle": m.settle,
			"end": m.end, "cancel": m.cancel, "requeue": m.requeue, "pass time": m.passTime, "dispatch": m.dispatch,
			"deliver again":   func(t *rapid.T) { m.send(t, Message{Arrive: &flow.Delivery{Arrival: pick(t, m.files).Arrival}}) },
			"continue as new": func(t *rapid.T) { m.queues = continued(t, m.queues) },
		})
	})
}
