//go:build services

package cluster

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/internal/testservice/postgres"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
	"github.com/sluiceflow/sluice/sweep"
)

// Each line of the ledger is: what was done, the run, the bytes of its file, the worker and the idempotency key.
// Shipping fails for a number that ends in 7. While the file "hold" exists, worker a hangs after it has charged.
const loadProject = `
name: load
store: store
inboxes:
  partner: {dir: in, ready: rename}
flows:
  order:
    on: {file: "order_{n}"}
    stages:
      - {id: fulfil, use: fulfil}
  invoice:
    on: {file: "invoice_{n}"}
    stages:
      - id: payment
        wait: {file: "payment_{n}", where: {n: "${{ params.n }}"}}
      - id: match
        env: {PAYMENT: "${{ data.payment.path }}"}
        run: . ./note.sh; note match "$PAYMENT"
      - {id: fulfil, use: fulfil}
  fulfil:
    stages:
      - id: reserve
        run: . ./note.sh; note reserve
        cancel: . ./note.sh; note release
      - id: charge
        run: . ./note.sh; note charge; if [ "$WORKER" = a ] && [ -e hold ]; then touch held; sleep 600; fi
        cancel: . ./note.sh; note refund
      - id: ship
        run: . ./note.sh; read -r name < "$SLUICE_FILE"; [ "${name%7}" = "$name" ] || exit 1; note ship
`

const noteScript = `note() {
	read -r bytes < "${2:-$SLUICE_FILE}"
	echo "$1 $SLUICE_RUN $bytes $WORKER $SLUICE_KEY" >> "$LEDGER"
}`

// loadFiles lists files of which three in five start an order, one an invoice, and one pays an invoice.
// Half of the payments come long before their invoices, and half long after.
func loadFiles(count int) (names []string) {
	groups := count / 5
	for i := range groups {
		names = append(names, fmt.Sprint("invoice_", i), fmt.Sprint("payment_", (i+groups/2)%groups))
		for order := 3 * i; order < 3*i+3; order++ {
			names = append(names, fmt.Sprint("order_", order))
		}
	}
	return names
}

func TestThreeWorkersThroughAKillAndADatabaseCrash(t *testing.T) {
	t.Parallel()
	count := 1_000
	if testing.Short() {
		count = 100
	}
	names, runs := loadFiles(count), count*4/5
	own, err := postgres.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, own.Close()) })
	p := newProject(t, startServer(t, temporalserver.Config{Database: own, Namespaces: []string{namespace}}), loadProject)
	p.Write("note.sh", noteScript)
	a, b, c := p.up("a"), p.up("b"), p.up("c")
	finished := func() int {
		last := map[string]bool{}
		for _, line := range p.ledger() {
			if line[0] == "ship" || line[0] == "release" {
				last[line[1]] = true
			}
		}
		return len(last)
	}
	// However slow the machine, this fails only if nothing moves.
	finish := func(count int) {
		for done := finished(); done < count; done = finished() {
			testcli.Await(t, fmt.Sprintf("more than %d of %d runs to finish", done, runs), func() bool { return finished() > done })
		}
	}

	began := time.Now()
	p.drop(names[:count*2/10]...)
	finish(runs / 20)
	p.Write("hold", "")
	p.drop(names[count*2/10 : count*5/10]...)
	testcli.Await(t, "worker a to be in the middle of a stage", func() bool {
		_, err := os.Stat(p.Path("held"))
		return err == nil
	})
	p.drop(names[count*5/10 : count*7/10]...)
	a.Kill()
	t.Logf("killed a worker after %v, with %d of %d runs finished", time.Since(began).Round(time.Second), finished(), runs)

	finish(runs / 3)
	p.drop(names[count*7/10 : count*9/10]...)
	require.NoError(t, own.Stop())
	t.Logf("stopped PostgreSQL after %v, with %d runs finished", time.Since(began).Round(time.Second), finished())
	p.drop(names[count*9/10:]...)
	time.Sleep(3 * time.Second) // the length of the outage
	require.NoError(t, own.Resume())

	finish(runs)
	statuses := p.ended(runs)
	t.Logf("%d runs ended after %v", runs, time.Since(began).Round(time.Second))
	require.Len(t, statuses, runs)
	require.True(t, !b.Ended() && !c.Ended(), "a worker has ended by itself")

	consumers := checkLedger(t, p.ledger(), statuses)
	checkRecords(p, names, consumers, statuses)
	assert.Empty(t, p.triggers())
	assert.Empty(t, read[[]sweep.Repair](p, "sweep"))
	left, err := os.ReadDir(p.Path("in"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

// checkLedger checks what each run did, and returns the run that read each file.
func checkLedger(t *testing.T, ledger [][]string, statuses map[string]flow.Status) map[string]string {
	consumers, steps, starts := map[string]string{}, map[string][]string{}, map[string]string{}
	shares, keys, repeats := map[string]int{}, map[string]string{}, 0
	for _, line := range ledger {
		step, run, file, worker, key := line[0], line[1], line[2], line[3], line[4]
		require.Equal(t, cmp.Or(consumers[file], run), run, "two runs read %s", file)
		require.Contains(t, statuses, run)
		if earlier, repeated := keys[run+" "+step]; repeated {
			require.Equal(t, earlier, key, "%s of %s ran again with another key", step, run)
			repeats++
		}
		if step == "reserve" {
			starts[run] = file
		}
		consumers[file], keys[run+" "+step], steps[run] = run, key, append(steps[run], step)
		shares[worker]++
	}
	for run, status := range statuses {
		want, wantStatus := []string{"reserve", "charge", "ship"}, flow.Success
		if strings.HasSuffix(starts[run], "7") {
			want, wantStatus = []string{"reserve", "charge", "refund", "release"}, flow.Cancelled
		}
		if n, isInvoice := strings.CutPrefix(starts[run], "invoice_"); isInvoice {
			want = slices.Insert(want, 0, "match")
			require.Equal(t, run, consumers["payment_"+n])
		}
		// A step that was cut off is repeated, but never after a later one.
		require.Equal(t, want, slices.Compact(steps[run]), "the steps of %s", starts[run])
		require.Equal(t, wantStatus, status, starts[run])
	}
	t.Logf("stages by worker: %v, of which %d were repeats", shares, repeats)
	assert.Positive(t, repeats, "the kill cut off no stage")
	assert.Positive(t, shares["a"])
	assert.Greater(t, min(shares["b"], shares["c"]), len(ledger)/10, "the work is not spread")
	return consumers
}

func checkRecords(p *project, names []string, consumers map[string]string, statuses map[string]flow.Status) {
	t := p.t
	var recorded []string
	for _, record := range p.Files() {
		recorded = append(recorded, record.Name)
		require.Contains(t, consumers, record.Name, "no run read it")
		require.Equal(t, consumers[record.Name], record.Run, record.Name)
		state, reason := flow.StateConsumed, flow.Reason("")
		if statuses[record.Run] != flow.Success {
			state, reason = flow.StateError, flow.ReasonFailed
		}
		require.Equal(t, state, record.State, record.Name)
		require.Equal(t, reason, record.Reason, record.Name)
		content, err := os.ReadFile(record.Path)
		require.NoError(t, err)
		require.Equal(t, record.Name+"\n", string(content))
	}
	require.ElementsMatch(t, names, recorded)
}
