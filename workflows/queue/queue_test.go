package queue

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluiceflow/sluice/flow"
)

func fileArrives(id, name string) Message {
	return Message{Arrive: &flow.Delivery{Arrival: flow.Arrival{ID: id, Kind: flow.FileArrival, Name: name, Added: epoch(), Size: 1, Digest: id}}}
}

func rowArrives(id string, offset int64) Message {
	return Message{Arrive: &flow.Delivery{Arrival: flow.Arrival{ID: id, Kind: flow.EventArrival, Name: "row", Offset: &offset, Added: epoch()}}}
}

func streamWaits(token int64) *Trigger {
	return &Trigger{Wait: Wait{Run: "r", Stage: "rows", Token: token}, Flow: "load", Event: "row", Stream: true, From: new(int64(0))}
}

func TestAStreamGetsEachOffsetOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const count = 30
		queues, token, sent := newQueues(), int64(1), 0
		apply := func(messages ...Message) { queues.Apply(epoch(), messages) }
		send := func(offset int64) {
			sent++
			apply(rowArrives(strconv.Itoa(sent), offset))
		}
		var handled int64
		var batch []string
		// step takes an offer or, if the body has a batch, finishes it.
		step := func(t *rapid.T) {
			if batch != nil {
				token++
				apply(Message{Commit: &Commit{Run: "r", Stage: "rows", Keys: batch}}, Message{Register: streamWaits(token)})
				batch = nil
			} else if work, found := queues.Work(); found {
				for _, arrival := range work.Offers[0].Arrivals {
					require.Equal(t, handled, *arrival.Offset)
					handled, batch = handled+1, append(batch, Key(arrival))
				}
				apply(Message{Settle: &Settle{Wait: work.Offers[0].Wait, Keep: batch}})
			}
		}
		apply(Message{Register: streamWaits(token)})
		t.Repeat(map[string]func(*rapid.T){
			"send":            func(t *rapid.T) { send(rapid.Int64Range(0, count-1).Draw(t, "offset")) },
			"step":            step,
			"continue as new": func(t *rapid.T) { queues = continued(t, queues) },
			"late message": func(t *rapid.T) {
				late := streamWaits(rapid.Int64Range(0, token-1).Draw(t, "token"))
				apply(Message{Settle: &Settle{Wait: late.Wait}}, Message{Ack: &Ack{Wait: late.Wait, Upto: 1}})
			},
		})
		for offset := range int64(count) {
			send(offset)
		}
		for batch != nil || queues.HasWork() {
			step(t)
		}
		require.EqualValues(t, count, handled)
	})
}

func TestALateRegistrationCannotGiveACommittedBatchBack(t *testing.T) {
	queues, row, wait := newQueues(), rowArrives("a", 0), streamWaits(1)
	keys := []string{Key(row.Arrive.Arrival)}
	for _, message := range []Message{
		row, {Register: wait}, {Settle: &Settle{Wait: wait.Wait, Keep: keys}},
		{Register: wait}, {Commit: &Commit{Run: "r", Stage: "rows", Keys: keys}}, {Settle: &Settle{Wait: wait.Wait}},
	} {
		queues.Apply(epoch(), []Message{message})
	}
	assert.True(t, queues.Entry(keys[0]).Final)
}

func TestAFileThatWasOnlySlowIsNoOrphan(t *testing.T) {
	queues, orphan := newQueues(), fileArrives("f", "job_1")
	orphan.Arrive.Reason = flow.ReasonOrphaned
	queues.Apply(epoch(), []Message{orphan, fileArrives("f", "job_1"), orphan})
	assert.Equal(t, "job-f", queues.Entry("f").Run)
}

func TestWhatCameBeforeTheRoutesIsRoutedByThem(t *testing.T) {
	queues := New(Summary{})
	queues.Apply(epoch(), []Message{fileArrives("a", "job_1"), fileArrives("b", "in_1"), fileArrives("c", "stray")})
	queues.Apply(epoch(), []Message{{Settings: newQueues().Settings}})
	assert.Equal(t, "job-a", queues.Entry("a").Run)
	assert.Equal(t, flow.StateWaiting, queues.Entry("b").State)
	assert.Equal(t, flow.ReasonUnexpected, queues.Entry("c").Reason)
}

func TestOldConsumedRecordsLeaveForAnArchive(t *testing.T) {
	queues := newQueues()
	for i := range minRetired {
		id := strconv.Itoa(i)
		queues.Apply(epoch(), []Message{fileArrives(id, "job_"+id), {Close: &Close{Run: "job-" + id, Keep: []string{id}}}})
	}
	assert.Empty(t, queues.Snapshot().Retired, "they can still have duplicates")
	queues.Apply(epoch().Add(2*time.Hour), []Message{fileArrives("open", "in_1")})
	assert.Len(t, queues.Snapshot().Retired[0].Entries, minRetired)
	next := continued(t, queues)
	assert.Len(t, next.Entries(), 1)
	assert.True(t, next.HasDropped(queues.Entry("0").Arrival))
}

func BenchmarkAddAFile(b *testing.B) {
	for _, waiting := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint(waiting, " waiting"), func(b *testing.B) {
			queues := newQueues()
			add := func(id string) { queues.Apply(epoch(), []Message{fileArrives(id, "in_"+id)}) }
			for i := range waiting / 20 {
				trigger := &Trigger{Wait: Wait{Run: strconv.Itoa(i)}, File: "in_{day}", Where: map[string]string{"day": fmt.Sprint("never", i)}}
				queues.Apply(epoch(), []Message{{Register: trigger}})
			}
			for i := range waiting {
				add(strconv.Itoa(i))
			}
			for i := waiting; b.Loop(); i++ {
				add(strconv.Itoa(i))
			}
		})
	}
}
