package natsinbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
)

// The headers that describe an event. Their letter case does not matter.
const (
	NameHeader   = "Sluice-Event"
	KeyHeader    = "Sluice-Key"
	OffsetHeader = "Sluice-Offset"
)

func header(message jetstream.Msg, name string) string {
	if value := message.Headers().Get(name); value != "" {
		return value
	}
	for key, values := range message.Headers() {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// convert returns the message's event or, if it is none, a file with its body for the error queue.
func (s *Source) convert(ctx context.Context, in queueadapter.Intake, message jetstream.Msg) (flow.Delivery, error) {
	meta, err := message.Metadata()
	if err != nil {
		return flow.Delivery{}, fmt.Errorf("read a message's place in its stream: %w", err)
	}
	// The time tells apart the messages of a stream that was deleted and made again.
	place := fmt.Sprintf("%.100s-%d-%s", meta.Stream, meta.Sequence.Stream, strconv.FormatInt(meta.Timestamp.UnixNano(), 36))
	event, cause := s.event(message, place)
	if cause == nil {
		event.Inbox = in.Inbox.Name
		return flow.Delivery{Arrival: event}, nil
	}
	file := in.NewFile(message.Subject(), time.Now())
	file.ID, file.Duplicates, file.Reason = store.DeriveID(meta.Timestamp, place), flow.DuplicatesAllow, flow.ReasonUnreadable
	file.Detail = text.Cut(fmt.Sprintf("message %d of stream %s: %v; its headers: %q", meta.Sequence.Stream, meta.Stream, cause, message.Headers()), maxDetail)
	file.Arrival, err = store.Add(ctx, in.Store, file.Arrival, bytes.NewReader(message.Data()))
	return file, err
}

const maxDetail = 1 << 10

func (s *Source) event(message jetstream.Msg, place string) (flow.Arrival, error) {
	event := flow.Arrival{
		ID:    cmp.Or(header(message, jetstream.MsgIDHeader), place),
		Kind:  flow.EventArrival,
		Name:  cmp.Or(header(message, NameHeader), strings.TrimPrefix(message.Subject(), s.prefix)),
		Added: time.Now().UTC(),
		Key:   header(message, KeyHeader),
	}
	if body := bytes.TrimSpace(bytes.TrimPrefix(message.Data(), []byte("\uFEFF"))); len(body) > 0 {
		event.Data = body
	}
	if value := header(message, OffsetHeader); value != "" {
		offset, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return event, fmt.Errorf("%s must be a whole number", OffsetHeader)
		}
		event.Offset = &offset
	}
	return event, event.CheckEvent()
}
