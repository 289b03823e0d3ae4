package crash_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func smallSiege(t *testing.T) *siege {
	random := rand.New(rand.NewPCG(1, 0))
	return newSiege(t, t.TempDir(), random, newPlan(random, 40, false))
}

func TestCheckerCatchesAFaultyBinary(t *testing.T) {
	t.Parallel()
	s := smallSiege(t)
	s.project.Binary = buildWithFaults(t, map[string][2]string{
		"workflows/kind_flow.go": {"slices.Backward(steps)", "slices.All(steps)"},
		"activities/stages.go":   {"Key: call.Key,", "Key: fmt.Sprint(call.Key, call.Tried),"},
	})
	require.ElementsMatch(t, []string{ruleUndoOrder, ruleKey}, check(s.plan, s.finish()).broken())
}

// buildWithFaults builds sluice with one text replaced by another in each of the given source files.
func buildWithFaults(t *testing.T, faults map[string][2]string) string {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir, replaced := t.TempDir(), map[string]string{}
	for name, fault := range faults {
		path := filepath.Join(root, name)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), fault[0]), "%s no longer has the place for this fault", name)
		replaced[path] = filepath.Join(dir, filepath.Base(name))
		require.NoError(t, os.WriteFile(replaced[path], []byte(strings.Replace(string(source), fault[0], fault[1], 1)), 0o644))
	}
	overlay, err := json.Marshal(mapping{"Replace": replaced})
	require.NoError(t, err)
	overlayFile, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sluice")
	require.NoError(t, os.WriteFile(overlayFile, overlay, 0o644))
	output, err := exec.Command("go", "-C", root, "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlayFile, "-o", binary, "./cmd/sluice").CombinedOutput()
	require.NoError(t, err, string(output))
	return binary
}

func TestCheckerCatchesSpoiledEvidence(t *testing.T) {
	t.Parallel()
	s := smallSiege(t)
	clean := s.finish()
	require.Empty(t, check(s.plan, clean))

	first := clean.ledger[0]
	ofFirstCall := func(n entry) bool { return n.key == first.key }
	for rule, spoil := range map[string]func(e *evidence){
		ruleOneState: func(e *evidence) { e.records[0].State = flow.StateWaiting; e.records[0].Reason = flow.ReasonExpired },
		ruleOneRun:   func(e *evidence) { e.ledger[0].run = "a-second-run" },
		ruleStatus:   func(e *evidence) { e.runs[0].Status = flow.InProgress },
		ruleCalls:    func(e *evidence) { e.ledger = slices.DeleteFunc(e.ledger, ofFirstCall) },
		ruleOrder:    func(e *evidence) { e.ledger = append(e.ledger, e.ledger[:len(e.ledger)/2]...) },
		ruleRepeat:   func(e *evidence) { e.ledger = append(e.ledger, e.ledger...) },
	} {
		spoiled := clean
		spoiled.runs, spoiled.records, spoiled.ledger = slices.Clone(clean.runs), slices.Clone(clean.records), slices.Clone(clean.ledger)
		spoil(&spoiled)
		require.Contains(t, check(s.plan, spoiled).broken(), rule)
	}

	s.last.Kill() // its sweep would notice the damage, and change the record
	require.NoError(t, os.Truncate(clean.records[0].Path, 1))
	require.Equal(t, []string{ruleBytes}, check(s.plan, gather(t, s.project)).broken())
	require.NoError(t, os.Remove(clean.records[0].Path))
	require.ElementsMatch(t, []string{ruleBytes, ruleOneState}, check(s.plan, gather(t, s.project)).broken())
}
