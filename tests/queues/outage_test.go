package queues

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/store"
)

// ailingStore fails its first loan, and is slow with the next.
type ailingStore struct {
	store.Store
	loans atomic.Int32
}

func (s *ailingStore) Lend(ctx context.Context, id, name string) (string, func(), error) {
	if s.loans.Add(1) == 1 {
		return "", nil, errors.New("the store is away")
	}
	time.Sleep(100 * time.Millisecond)
	return s.Store.Lend(ctx, id, name)
}

func TestAStoreThatIsAwayUsesUpNeitherAnAttemptNorTime(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*flow.Node) *flow.Node{
		"once":    (*flow.Node).Once,
		"timeout": func(stage *flow.Node) *flow.Node { return stage.Timeout(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ailing := &ailingStore{}
			var loansAtStart []int32
			p := newProject(t, flow.New("f", flow.WaitFile("w", "rates"), limit(flow.Func("load", func(ctx *flow.Context) error {
				loansAtStart = append(loansAtStart, ailing.loans.Load())
				_, err := ctx.File()
				return err
			}))))
			ailing.Store, p.config.Store = p.config.Store, ailing
			p.start().drop("rates", "1")
			p.finish(p.begin("f", nil), flow.Success)
			assert.Equal(t, []int32{2}, loansAtStart)
		})
	}
}
