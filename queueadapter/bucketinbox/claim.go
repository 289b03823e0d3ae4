package bucketinbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sluiceflow/sluice/flow"
)

// claim is the store's record that an object is being taken, and under which id.
type claim struct {
	Object object        `json:"object"`
	File   flow.Delivery `json:"file"`
	// Until is when another process may go on with it. Clocks that
	// disagree cost no more than work that is done twice under one id.
	Until    time.Time `json:"until"`
	Failures int       `json:"failures,omitempty"`
	// Delivered says that all that is left is to delete the object.
	Delivered bool `json:"delivered,omitempty"`

	key string
	// resumed is set if the claim was read from the store.
	resumed bool
	err     error
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func (s *Source) claimPrefix() string { return "intake/claims/" + shortHash(s.bucket.String()) + "/" }

// jobs returns the claims that have run out, then a new claim for each object that has none.
func (t *taker) jobs(ctx context.Context, objects []object) (jobs []*claim, unreadable error) {
	keys, err := t.in.Store.List(ctx, t.claimPrefix())
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		job := &claim{key: key, resumed: true}
		data, err := t.in.Store.Get(ctx, key)
		if err == nil {
			err = json.Unmarshal(data, job)
		}
		if err == nil && time.Now().After(job.Until) {
			jobs = append(jobs, job)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unreadable = fmt.Errorf("read %s: %w", key, err)
		}
	}
	slices.SortFunc(jobs, func(a, b *claim) int { return cmp.Compare(a.File.ID, b.File.ID) })
	for _, o := range objects {
		key := t.claimPrefix() + shortHash(fmt.Sprintf("%q %q %d", o.Name, o.ETag, o.Modified))
		if _, claimed := slices.BinarySearch(keys, key); !claimed {
			jobs = append(jobs, &claim{Object: o, key: key})
		}
	}
	return jobs, unreadable
}

// save writes the claim with put, to hold for the given time.
func (c claim) save(ctx context.Context, put func(context.Context, string, []byte) error, hold time.Duration) error {
	c.Until = time.Now().Add(hold)
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return put(ctx, c.key, data)
}
