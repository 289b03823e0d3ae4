package crash_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/starter"
)

// evidence is what Sluice says at the end, and what is really there.
type evidence struct {
	runs    []starter.Summary
	records []flow.Record
	ledger  []entry
	// stored maps the path of each file in the store to its digest.
	stored  map[string]string
	inInbox []string
}

// entry is a line of the ledger. Its mark is begin, done or failed.
type entry struct {
	callID
	run, key, file, mark string
	attempt              int
}

func gather(t *testing.T, p *testcli.Project) evidence {
	t.Helper()
	e := evidence{runs: p.Runs(), records: p.Files(), stored: map[string]string{}}
	for _, line := range p.Lines("ledger") {
		var n entry
		_, err := fmt.Sscan(line, &n.run, &n.label, &n.method, &n.key, &n.attempt, &n.file, &n.mark)
		require.NoError(t, err, line)
		e.ledger = append(e.ledger, n)
	}
	paths, err := filepath.Glob(p.Path(".sluice/store/crash/files/*/*/*"))
	require.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		e.stored[path] = digest(string(content))
	}
	e.inInbox, err = filepath.Glob(p.Path("*", "*.dat"))
	require.NoError(t, err)
	return e
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// The rules that the checker holds Sluice to.
const (
	ruleOneState  = "each file is in one state"
	ruleBytes     = "each file's bytes are intact"
	ruleOneRun    = "each file is taken by one run"
	ruleStatus    = "a run's status matches the ledger"
	ruleCalls     = "the ledger holds the calls of the flow"
	ruleOrder     = "stages run in order"
	ruleUndoOrder = "undo goes in reverse order"
	ruleKey       = "each call has one key of its own"
	ruleRepeat    = "an attempt is made once"
)

// verdict lists the breaches of each rule.
type verdict map[string][]string

func (v verdict) require(holds bool, rule, format string, args ...any) bool {
	if !holds && len(v[rule]) < 10 {
		v[rule] = append(v[rule], fmt.Sprintf(format, args...))
	}
	return holds
}

func (v verdict) broken() []string { return slices.Sorted(maps.Keys(v)) }

func check(p *plan, e evidence) verdict {
	v := verdict{}
	runOf := v.checkFiles(p, e)
	statuses, ledgers, owners := map[string]flow.Status{}, map[string][]entry{}, map[string]entry{}
	for _, run := range e.runs {
		statuses[run.ID] = run.Status
	}
	for _, n := range e.ledger {
		ledgers[n.run] = append(ledgers[n.run], n)
		owner, used := owners[n.key]
		v.require(!used || owner.run == n.run && owner.callID == n.callID, ruleKey, "%v has the key of %v", n, owner)
		owners[n.key] = n
	}
	v.require(len(e.runs) == len(p.jobs) && len(ledgers) == len(p.jobs), ruleOneRun,
		"%d files should start a run; %d runs are listed and %d are in the ledger", len(p.jobs), len(e.runs), len(ledgers))
	for _, j := range p.jobs {
		run := runOf[j.starter.name]
		v.require(statuses[run] == j.status, ruleStatus, "run %q for %s is %s, not %s", run, j.starter.name, statuses[run], j.status)
		v.require(!j.waited || runOf[j.awaited.name] == run, ruleOneRun, "the file that run %q waited for is not in its name", run)
		calls := v.checkCalls(j, run, ledgers[run])
		v.checkOrder(j.root, calls)
		v.checkBefore(ruleUndoOrder, calls.of(j.root, "do"), calls.of(j.root, "undo"))
	}
	return v
}

// checkFiles returns the run that took each file, by the file's name.
func (v verdict) checkFiles(p *plan, e evidence) map[string]string {
	want, got, digests, runOf := map[string][]string{}, map[string][]string{}, map[string]string{}, map[string]string{}
	for _, f := range p.files {
		want[f.name], digests[f.name] = append(want[f.name], f.fate), digest(f.content)
	}
	for _, record := range e.records {
		got[record.Name] = append(got[record.Name], strings.TrimSpace(fmt.Sprint(record.State, " ", record.Reason)))
		v.require(e.stored[record.Path] == digests[record.Name] && record.Digest == digests[record.Name], ruleBytes, "%s at %s", record.Name, record.Path)
		if record.Reason != flow.ReasonDuplicate {
			runOf[record.Name] = record.Run
		}
	}
	for name, fates := range want {
		slices.Sort(fates)
		slices.Sort(got[name])
		v.require(slices.Equal(fates, got[name]), ruleOneState, "%s is %q, not %q", name, got[name], fates)
	}
	v.require(len(e.records) == len(p.files) && len(e.stored) == len(p.files) && len(e.inInbox) == 0, ruleOneState,
		"of %d files, %d have a record, %d are in the store and %d in an inbox", len(p.files), len(e.records), len(e.stored), len(e.inInbox))
	return runOf
}

// trace is what the ledger shows of one call. Positions count the lines of its run.
type trace struct {
	latest                    entry
	inline                    bool
	firstBegin, lastBegin, at int
}

type traces map[callID]*trace

func (v verdict) checkCalls(j *job, run string, ledger []entry) traces {
	calls := traces{}
	for position, n := range ledger {
		expected := j.calls[n.callID]
		if !v.require(expected != nil, ruleCalls, "%v should not have been called", n) {
			continue
		}
		reads := j.starter
		if expected.stage.reads != "" {
			reads = j.awaited
		}
		v.require(n.file == reads.name, ruleOneRun, "%v should have read %s", n, reads.name)
		call := calls[n.callID]
		if call == nil {
			call = &trace{latest: entry{key: n.key}, inline: expected.stage.inline, firstBegin: position}
			calls[n.callID] = call
		}
		v.require(n.key == call.latest.key, ruleKey, "%v had the key %s before", n, call.latest.key)
		if n.mark == "begin" {
			// Temporal does not learn of an inline attempt that a kill cut off.
			v.require(call.inline || n.attempt > call.latest.attempt, ruleRepeat, "%v came after %v", n, call.latest)
			call.lastBegin = position
		}
		call.latest, call.at = n, position
	}
	for id, expected := range j.calls {
		if v.require(calls[id] != nil, ruleCalls, "run %q never called %v", run, id) {
			v.require(calls[id].latest.mark == expected.outcome, ruleStatus, "%v is the call's last word, not %s", calls[id].latest, expected.outcome)
		}
	}
	return calls
}

func (t traces) of(n *node, method string) (calls []*trace) {
	for _, stage := range n.stages() {
		if call := t[callID{stage.id, method}]; call != nil {
			calls = append(calls, call)
		}
	}
	return calls
}

func (v verdict) checkOrder(n *node, calls traces) {
	for i, child := range n.children {
		v.checkOrder(child, calls)
		if n.kind != sequence {
			continue
		}
		for _, later := range n.children[i+1:] {
			v.checkBefore(ruleOrder, calls.of(child, "do"), calls.of(later, "do"))
			v.checkBefore(ruleUndoOrder, calls.of(later, "undo"), calls.of(child, "undo"))
		}
	}
}

// checkBefore also shows that no recorded call is repeated: none is heard of again once its successor has begun.
func (v verdict) checkBefore(rule string, earlier, later []*trace) {
	for _, a := range earlier {
		for _, b := range later {
			begin := b.firstBegin
			if a.inline && b.inline {
				begin = b.lastBegin // they are recorded together, and a kill repeats both
			}
			v.require(a.at < begin, rule, "%v came after the start of %v", a.latest, b.latest)
		}
	}
}
