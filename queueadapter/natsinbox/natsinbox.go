// Package natsinbox turns the messages of a NATS JetStream subject into events.
// A message is acknowledged only after the queues have it.
package natsinbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
)

// DefaultAckWait is the default of [Config.AckWait].
const DefaultAckWait = 15 * time.Second

const (
	reconnectPause = time.Second
	// longPoll is how long one request waits for a message.
	longPoll = 20 * time.Second
	// headStart is how long a watcher in another process gets to show that it is at work.
	headStart = reconnectPause + 500*time.Millisecond
	// maxUnacknowledged lets many workers each hold a full batch.
	maxUnacknowledged = 100 * queueadapter.MaxBatch
)

// Config describes a NATS inbox.
type Config struct {
	// URL is the server's, or several joined by commas.
	URL string
	// Subject may have wildcards. A stream must already capture it.
	Subject string
	// Project, with the inbox's name, names the durable consumer that all workers share.
	Project string
	// AckWait is how long a process can be silent before its messages go to another.
	AckWait time.Duration
	// Options are added to those of the connection, such as for credentials.
	Options []nats.Option
}

// Source is a NATS inbox. It implements [queueadapter.Source].
type Source struct {
	config Config
	// prefix is the part of the subject before its first wildcard.
	prefix   string
	watchers atomic.Int32
}

var (
	validSubject = regexp.MustCompile(`^(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)$`)
	notInName    = regexp.MustCompile(`[^A-Za-z0-9_]+`)
	credentials  = regexp.MustCompile(`[^/,]*@`)
)

// New checks the settings and returns the source. The server need not be up.
func New(config Config) (*Source, error) {
	config.AckWait = cmp.Or(config.AckWait, DefaultAckWait)
	switch {
	case config.URL == "":
		return nil, errors.New("nats must be a server's URL, such as nats://localhost:4222")
	case !validSubject.MatchString(config.Subject):
		return nil, fmt.Errorf("subject must be a NATS subject, such as \"events.>\", not %q", config.Subject)
	case config.Project == "":
		return nil, errors.New("a NATS inbox needs the name of its project")
	case config.AckWait < 0:
		return nil, errors.New("a NATS inbox's AckWait must be positive")
	}
	return &Source{config: config, prefix: config.Subject[:max(strings.IndexAny(config.Subject, "*>"), 0)]}, nil
}

// ConsumerName returns the name of the durable consumer of a project's inbox.
func ConsumerName(project, inbox string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", project, inbox))
	return fmt.Sprintf("sluice-%.60s-%x", notInName.ReplaceAllString(project+"-"+inbox, "-"), sum[:4])
}

// connect runs work with the inbox's consumer. Work's context ends if the connection does.
func (s *Source) connect(ctx context.Context, in queueadapter.Intake, work func(context.Context, jetstream.Consumer) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer func() {
		if errors.Is(err, context.Canceled) {
			err = cmp.Or(context.Cause(ctx), err)
		}
		if err != nil {
			// Errors about a malformed URL quote it.
			err = errors.New(credentials.ReplaceAllString(s.config.URL, "") + ": " + hideCredentials(err.Error(), s.config.URL))
		}
	}()
	connection, err := nats.Connect(s.config.URL, append([]nats.Option{
		nats.Name("sluice " + s.config.Project),
		nats.NoReconnect(),
		nats.PingInterval(longPoll),
		nats.ClosedHandler(func(*nats.Conn) { cancel(nats.ErrConnectionClosed) }),
	}, s.config.Options...)...)
	if err != nil {
		return err
	}
	defer connection.Close()
	streams, err := jetstream.New(connection)
	if err != nil {
		return err
	}
	stream, err := streams.StreamNameBySubject(ctx, s.config.Subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("no stream captures %q; make one with `nats stream add`", s.config.Subject)
	} else if err != nil {
		return fmt.Errorf("find the stream of %q (the server needs JetStream): %w", s.config.Subject, err)
	}
	consumer, err := streams.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable:       ConsumerName(s.config.Project, in.Inbox.Name),
		FilterSubject: s.config.Subject,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       s.config.AckWait,
		MaxAckPending: maxUnacknowledged,
	})
	if err != nil {
		return fmt.Errorf("make a consumer of stream %s: %w", stream, err)
	}
	return work(ctx, consumer)
}

func hideCredentials(message, address string) string {
	for _, secret := range credentials.FindAllString(address, -1) {
		message = strings.ReplaceAll(message, secret, "")
	}
	return message
}

// Watch implements [queueadapter.Source].
func (s *Source) Watch(ctx context.Context, in queueadapter.Intake) error {
	task := "read NATS subject " + s.config.Subject
	for pause := time.Duration(0); queueadapter.Sleep(ctx, pause); pause = reconnectPause {
		in.Report(ctx, task, s.connect(ctx, in, func(ctx context.Context, consumer jetstream.Consumer) error {
			s.watchers.Add(1)
			defer s.watchers.Add(-1)
			for {
				messages, err := fetchReady(consumer, queueadapter.MaxBatch)
				if err == nil && len(messages) == 0 {
					in.Report(ctx, task, nil)
					messages, err = fetchNext(ctx, consumer)
				}
				_, unkept := s.take(ctx, in, messages)
				if len(messages) > 0 {
					in.Report(ctx, "take messages", unkept)
				}
				if err = cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
			}
		}))
	}
	return nil
}

// Scan implements [queueadapter.Source].
func (s *Source) Scan(ctx context.Context, in queueadapter.Intake) (taken []flow.Arrival, err error) {
	if s.watchers.Load() > 0 {
		return nil, nil
	}
	var unkept error
	err = s.connect(ctx, in, func(ctx context.Context, consumer jetstream.Consumer) error {
		backlog, err := unattended(ctx, consumer)
		for backlog > 0 && err == nil && ctx.Err() == nil {
			var messages []jetstream.Msg
			if messages, err = fetchReady(consumer, min(backlog, queueadapter.MaxBatch)); len(messages) == 0 {
				break
			}
			delivered, err := s.take(ctx, in, messages)
			taken, unkept, backlog = append(taken, queueadapter.Arrivals(delivered)...), cmp.Or(unkept, err), backlog-len(messages)
		}
		return err
	})
	return taken, errors.Join(err, unkept)
}

// unattended returns how many messages are outstanding, or 0 if a watcher is asking for them.
func unattended(ctx context.Context, consumer jetstream.Consumer) (int, error) {
	before := consumer.CachedInfo()
	backlog := int(before.NumPending) + before.NumAckPending
	if backlog == 0 || before.NumWaiting > 0 || !queueadapter.Sleep(ctx, headStart) {
		return 0, ctx.Err()
	}
	after, err := consumer.Info(ctx)
	if err != nil || after.NumWaiting > 0 || after.Delivered.Consumer != before.Delivered.Consumer {
		return 0, err
	}
	return backlog, nil
}
