package natsinbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
)

// fetchReady returns the messages that are there now. Nothing is
// fetched ahead, so a worker holds only messages that it is delivering.
func fetchReady(consumer jetstream.Consumer, limit int) ([]jetstream.Msg, error) {
	return collect(consumer.FetchNoWait(limit))
}

// fetchNext waits for one message, and returns none if it takes too long.
func fetchNext(ctx context.Context, consumer jetstream.Consumer) ([]jetstream.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, longPoll)
	defer cancel()
	messages, err := collect(consumer.Fetch(1, jetstream.FetchContext(ctx)))
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return messages, err
}

func collect(batch jetstream.MessageBatch, err error) (messages []jetstream.Msg, _ error) {
	if err != nil {
		return nil, err
	}
	for message := range batch.Messages() {
		messages = append(messages, message)
	}
	return messages, batch.Error()
}

// take delivers the messages and acknowledges them. One that is not acknowledged comes again, under the same id.
func (s *Source) take(ctx context.Context, in queueadapter.Intake, messages []jetstream.Msg) (deliveries []flow.Delivery, failure error) {
	if len(messages) == 0 {
		return nil, nil
	}
	stopHolding := s.hold(ctx, messages)
	var accepted []jetstream.Msg
	for _, message := range messages {
		if delivery, err := s.convert(ctx, in, message); err != nil {
			failure = cmp.Or(failure, err)
		} else {
			deliveries, accepted = append(deliveries, delivery), append(accepted, message)
		}
	}
	err := in.Deliver(ctx, deliveries)
	stopHolding()
	if err != nil {
		for _, message := range messages {
			_ = message.Nak() // It only spares the next worker the wait.
		}
		return nil, err
	}
	for _, message := range accepted {
		if err := message.Ack(); err != nil {
			return deliveries, fmt.Errorf("acknowledge a message: %w", err)
		}
	}
	return deliveries, failure
}

// hold keeps the server from sending the messages again until stop is called.
func (s *Source) hold(ctx context.Context, messages []jetstream.Msg) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for queueadapter.Sleep(ctx, s.config.AckWait/3) {
			for _, message := range messages {
				_ = message.InProgress() // At worst it comes twice.
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
