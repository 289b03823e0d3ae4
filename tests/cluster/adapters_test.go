//go:build services

package cluster

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/internal/testservice/natsserver"
	"github.com/sluiceflow/sluice/internal/testservice/s3server"
	"github.com/sluiceflow/sluice/queueadapter/natsinbox"
)

func TestBucketInboxAndBucketStore(t *testing.T) {
	server, bucket := s3server.Start(t), aws.String(s3server.Bucket)
	inbox, inboxPrefix := server.Folder()
	store, storePrefix := server.Folder()
	p := newProject(t, shared, fmt.Sprintf(`
name: lake
store: %q
inboxes:
  drop: {bucket: %q}
flows:
  load:
    on: {file: "*.csv"}
    stages:
      - id: read
        run: |
          test -f "$SLUICE_FILE"
          echo "read ${SLUICE_FILE##*/}" >> "$LEDGER"
          cat "$SLUICE_FILE"
`, store, inbox))
	p.up("a")
	p.up("b")
	names := []string{"one.csv", "two words.csv", "drei-ü.csv", "4.csv", "5.csv", "6.csv"}
	for _, name := range names {
		_, err := server.Client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: aws.String(inboxPrefix + name), Body: strings.NewReader("rows of " + name)})
		require.NoError(t, err)
	}
	statuses := p.ended(len(names))
	assert.ElementsMatch(t, names, p.noted("read"))

	records := p.Files()
	require.Len(t, records, len(names))
	for _, record := range records {
		assert.Equal(t, flow.Success, statuses[record.Run])
		assert.Contains(t, p.Run(0, "logs", record.Run, "--data-dir", t.TempDir()).Stdout(), "rows of "+record.Name)

		key := strings.TrimPrefix(record.Path, "s3://"+s3server.Bucket+"/")
		assert.True(t, strings.HasPrefix(key, storePrefix+"lake/files/"), "%s is outside the project's area", key)
		object, err := server.Client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: bucket, Key: &key})
		require.NoError(t, err)
		content, err := io.ReadAll(object.Body)
		require.NoError(t, errors.Join(err, object.Body.Close()))
		assert.Equal(t, "rows of "+record.Name, string(content))
	}
	testcli.Await(t, "an empty inbox", func() bool {
		listed, err := server.Client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: bucket, Prefix: &inboxPrefix})
		require.NoError(t, err)
		return len(listed.Contents) == 0
	})
}

func TestBrokerWithRedelivery(t *testing.T) {
	t.Parallel()
	server := natsserver.Start(t)
	streams, durable := server.Stream("events", "events.>"), natsinbox.ConsumerName("broker", "bus")
	p := newProject(t, shared, fmt.Sprintf(`
name: broker
store: store
inboxes:
  bus: {nats: %q, subject: "events.>"}
flows:
  order:
    on: {event: placed}
    stages:
      - {id: paid, wait: {event: paid, key: "${{ event.key }}"}}
      - id: ship
        env: {ORDER: "${{ event.key }}", AMOUNT: "${{ data.paid.data.amount }}"}
        run: echo "ship $ORDER $AMOUNT" >> "$LEDGER"
`, server.URL))
	publish := func(event, key, body string) {
		_, err := streams.PublishMsg(t.Context(), &nats.Msg{Subject: "events." + event, Header: nats.Header{"Sluice-Key": {key}}, Data: []byte(body)},
			jetstream.WithMsgID(event+"-"+key))
		require.NoError(t, err)
	}
	acknowledged := func(count uint64) (deliveries uint64) {
		testcli.Await(t, "every acknowledgement", func() bool {
			consumer, err := streams.Consumer(t.Context(), "events", durable)
			if err != nil {
				return false
			}
			deliveries = consumer.CachedInfo().Delivered.Consumer
			return consumer.CachedInfo().AckFloor.Stream == count
		})
		return deliveries
	}

	// The first message goes to a reader that, like a worker that dies, never acknowledges it.
	publish("placed", "1", "{}")
	consumer, err := streams.CreateConsumer(t.Context(), "events", jetstream.ConsumerConfig{
		Durable: durable, FilterSubject: "events.>", AckPolicy: jetstream.AckExplicitPolicy, AckWait: natsinbox.DefaultAckWait,
	})
	require.NoError(t, err)
	_, err = consumer.Next()
	require.NoError(t, err)

	a, b := p.up("a"), p.up("b")
	testcli.Await(t, "the run to wait", func() bool { return len(p.triggers()) == 1 })
	publish("paid", "1", "not JSON")
	publish("paid", "2", `{"amount": 20}`)
	_, err = streams.PublishMsg(t.Context(), &nats.Msg{Subject: "events.paid", Header: nats.Header{"Sluice-Key": {"1"}}, Data: []byte(`{"amount": 10}`)})
	require.NoError(t, err)
	p.ended(1)
	assert.Greater(t, acknowledged(4), uint64(4), "nothing was redelivered")

	// A new consumer gets the whole stream again, as if every acknowledgement had been lost.
	a.Deliver(syscall.SIGTERM).Expect(0)
	b.Deliver(syscall.SIGTERM).Expect(0)
	require.NoError(t, streams.DeleteConsumer(t.Context(), "events", durable))
	publish("placed", "2", "{}")
	p.up("c")
	acknowledged(5)
	assert.Len(t, p.ended(2), 2)
	assert.Equal(t, []string{"1 10", "2 20"}, p.noted("ship"))
	assert.Len(t, p.Files("--kind", "all", "--state", "consumed"), 4)
	assert.Empty(t, p.Files("--kind", "all", "--state", "waiting"))
	assert.NotEmpty(t, p.Files("--kind", "all", "--reason", "unreadable"))
}
