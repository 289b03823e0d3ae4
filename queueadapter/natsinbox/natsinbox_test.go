package natsinbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testservice/natsserver"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/adaptertest"
	"github.com/sluiceflow/sluice/queueadapter/natsinbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type broker struct {
	*natsserver.Server
	client jetstream.JetStream
	t      *testing.T
	config natsinbox.Config
}

func newBroker(t *testing.T) *broker {
	server := natsserver.Start(t)
	return &broker{server, server.Stream("EVENTS", "events.>"), t, natsinbox.Config{URL: server.URL, Subject: "events.>", Project: "demo"}}
}

func (b *broker) source() queueadapter.Source {
	source, err := natsinbox.New(b.config)
	require.NoError(b.t, err)
	return source
}

func (b *broker) send(subject, body string, header nats.Header) {
	_, err := b.client.PublishMsg(b.t.Context(), &nats.Msg{Subject: subject, Data: []byte(body), Header: header})
	require.NoError(b.t, err)
}

func (b *broker) left() int {
	consumer, err := b.client.Consumer(b.t.Context(), "EVENTS", natsinbox.ConsumerName(b.config.Project, "test"))
	require.NoError(b.t, err)
	return int(consumer.CachedInfo().NumPending) + consumer.CachedInfo().NumAckPending
}

func TestSuite(t *testing.T) {
	t.Parallel()
	adaptertest.Run(t, func(t *testing.T) adaptertest.Place {
		b := newBroker(t)
		return adaptertest.Place{
			Source: b.source,
			Send:   func(name, content string) { b.send("events."+name, content, nil) },
			Left:   b.left,
			Break: func() func() {
				b.Stop()
				return func() {
					b.Resume()
					require.Eventually(t, b.client.Conn().IsConnected, adaptertest.Patience, 10*time.Millisecond)
				}
			},
		}
	})
}

func TestAMessageBecomesAnEvent(t *testing.T) {
	t.Parallel()
	b, q := newBroker(t), adaptertest.NewQueue(t)
	b.send("events.order.paid", "\uFEFF{\"total\": 12}\r\n", nats.Header{"Nats-Msg-Id": {"pay-1"}, "sluice-key": {"order-7"}, "Sluice-Offset": {"0"}})
	b.send("events.other", "", nats.Header{"Sluice-Event": {"named"}})
	q.Watch(b.source())
	got := q.Await(2)
	assert.Equal(t, flow.Delivery{Arrival: flow.Arrival{
		ID: "pay-1", Kind: flow.EventArrival, Name: "order.paid", Key: "order-7", Offset: new(int64),
		Data: []byte(`{"total": 12}`), Inbox: "test", Added: got[0].Added,
	}}, got[0])
	assert.Equal(t, "named", got[1].Name)
	assert.Regexp(t, `^EVENTS-2-\w+$`, got[1].ID)
	assert.Nil(t, got[1].Data)
}

func TestASubjectWithoutWildcardsIsTheName(t *testing.T) {
	t.Parallel()
	b, q := newBroker(t), adaptertest.NewQueue(t)
	b.config.Subject = "events.paid"
	b.send("events.other", "1", nil)
	b.send("events.paid", "2", nil)
	q.Watch(b.source())
	assert.Equal(t, "events.paid", q.Await(1)[0].Name)
}

func TestAnUnreadableMessageIsKeptAndBlocksNothing(t *testing.T) {
	t.Parallel()
	b, q := newBroker(t), adaptertest.NewQueue(t)
	bodies := []string{"not json \xff", `"` + strings.Repeat("x", flow.MaxEventData) + `"`, "{}"}
	b.send("events./a/", bodies[0], nil)
	b.send("events.b", bodies[1], nil)
	b.send("events.c", bodies[2], nats.Header{"Sluice-Offset": {"first"}})
	b.send("events.good", "{}", nil)
	q.Watch(b.source())
	got := q.Await(4)
	for i, cause := range []string{"must be JSON", "over the limit", "whole number"} {
		assert.Equal(t, flow.ReasonUnreadable, got[i].Reason)
		assert.Contains(t, got[i].Detail, cause)
		assert.Equal(t, bodies[i], q.Content(got[i].Arrival))
	}
	assert.Empty(t, got[3].Reason)
	q.Until("acknowledgements", func() bool { return b.left() == 0 })
}

func TestMessagesOfAWorkerThatVanishesComeAgainUnderTheirIDs(t *testing.T) {
	t.Parallel()
	b, q := newBroker(t), adaptertest.NewQueue(t)
	b.config.AckWait = 300 * time.Millisecond
	b.send("events.good", "{}", nil)
	b.send("events.bad", "{", nil)
	q.SetDown(true)
	stop := q.Watch(b.source())
	q.Until("a try", func() bool { return len(q.Refused()) >= 2 })
	assert.Equal(t, 2, b.left())
	b.Stop()
	stop()
	b.Resume()
	q.SetDown(false)
	q.Watch(b.source())
	assert.ElementsMatch(t, queueadapter.IDs(q.Refused()[:2]), queueadapter.IDs(q.Await(2)[:2]))
}

func TestEachProjectGetsEveryMessage(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.send("events.a", "{}", nil)
	for _, b.config.Project = range []string{"a.b", "a b"} {
		q := adaptertest.NewQueue(t)
		q.Watch(b.source())
		q.Await(1)
	}
}

func TestErrorsNameTheCauseButNoPassword(t *testing.T) {
	t.Parallel()
	b, q := newBroker(t), adaptertest.NewQueue(t)
	b.config.Subject, b.config.URL = "other.>", strings.Replace(b.URL, "//", "//user:secret@", 1)
	_, err := b.source().Scan(context.Background(), q.Intake())
	require.ErrorContains(t, err, `no stream captures "other.>"`)
	assert.NotContains(t, err.Error(), "secret")

	b.config.URL = "nats://user:secret@127.0.0.1:port"
	_, err = b.source().Scan(context.Background(), q.Intake())
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")

	for _, b.config.Subject = range []string{"", "a..b", "a.>.b", "a b"} {
		_, err := natsinbox.New(b.config)
		assert.ErrorContains(t, err, "subject")
	}
}
