//go:build services

package cluster

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

// Each stage notes its run, its step and the version of the project that its command came from.
const (
	deployHead = `
name: rolling
store: %q
inboxes:
  partner: {dir: %q, ready: rename}
flows:
`
	oldFlows = `
  order:
    params: {fail: "no"}
    stages:
      - {id: reserve, run: sh note reserve old, cancel: sh note release old}
      - {id: gate, wait: {event: go, key: "${{ run.id }}"}}
      - {id: fax, run: sh note fax old, cancel: sh note unfax old}
      - {id: pack, run: sh note pack old, cancel: sh note unpack old}
      - {id: ship, run: [test, "${{ params.fail }}", "=", "no"]}
`
	// Audit is added, fax is removed, pack is renamed to box, and refund is a new flow.
	newFlows = `
  order:
    params: {fail: "no"}
    stages:
      - {id: reserve, run: sh note reserve new, cancel: sh note release new}
      - {id: gate, wait: {event: go, key: "${{ run.id }}"}}
      - {id: audit, run: sh note audit new, cancel: sh note unaudit new}
      - {id: box, run: sh note box new, cancel: sh note unbox new}
      - {id: ship, run: [test, "${{ params.fail }}", "=", "no"]}
  refund:
    on: {file: "refund_*"}
    stages:
      - {id: pay, run: sh note pay new}
`
)

func TestRollingDeploy(t *testing.T) {
	t.Parallel()
	store, after := t.TempDir(), newProject(t, shared, "")
	before := newProject(t, shared, "").with("LEDGER=" + after.Path("ledger"))
	for p, flows := range map[*project]string{before: oldFlows, after: newFlows} {
		p.Write("sluice.yaml", fmt.Sprintf(deployHead, store, after.Path("in"))+flows)
		p.Write("note", `echo "$SLUICE_RUN $1:$2" >> "$LEDGER"`)
	}
	begin := func(p *project, run string, args ...string) {
		p.Run(0, append([]string{"run", "order", "--detach", "--id", run}, args...)...)
	}
	finish := func(run string, want flow.Status) (steps string) {
		after.Run(0, "send", "go", "--key", run)
		var report flow.Report
		testcli.Await(t, run+" to end", func() bool {
			report = read[flow.Report](after, "status", run)
			return report.Status != flow.InProgress
		})
		require.Equal(t, want, report.Status, report.Error)
		return strings.Join(after.noted(run), " ")
	}
	refund := func(name string) {
		after.drop(name)
		testcli.Await(t, name+" to have a run", func() bool { return len(after.Files("--name", name)) == 1 })
		assert.Equal(t, flow.Success, after.ended(1, "--flow", "refund")[after.Files("--name", name)[0].Run], name)
	}

	old := before.up("old")
	begin(before, "early")
	begin(before, "early-undone", "--param", "fail=yes")
	begin(before, "overlap-old")
	testcli.Await(t, "the early runs to wait", func() bool { return len(before.triggers()) == 3 })

	// Old and new workers side by side. Either can take any step.
	fresh := after.up("new")
	begin(after, "overlap-new", "--param", "fail=yes")
	assert.Equal(t, "reserve:old fax:old pack:old", finish("overlap-old", flow.Success))
	assert.Regexp(t, `^reserve:\w+ audit:new box:new unbox:new unaudit:new release:\w+$`, finish("overlap-new", flow.Cancelled))
	refund("refund_1")

	// With the new worker away, the old one is sure to get each step of the new flows.
	fresh.Deliver(syscall.SIGTERM).Expect(0)
	begin(after, "new-on-old", "--param", "fail=yes")
	assert.Equal(t, "reserve:old audit:new box:new unbox:new unaudit:new release:old", finish("new-on-old", flow.Cancelled))
	refund("refund_2")

	// The old worker and its files are gone, and the early runs still have their stages.
	after.up("newer")
	old.Deliver(syscall.SIGTERM).Expect(0)
	require.NoError(t, os.Remove(before.Path("sluice.yaml")))
	assert.Equal(t, "reserve:old fax:old pack:old", finish("early", flow.Success))
	assert.Equal(t, "reserve:old fax:old pack:old unpack:old unfax:old release:new", finish("early-undone", flow.Cancelled))
	begin(after, "late")
	assert.Equal(t, "reserve:new audit:new box:new", finish("late", flow.Success))
}
