package queue

import "github.com/sluiceflow/sluice/flow"

// Dispatch is the work that the queues hand to an activity: runs to start and offers to signal.
type Dispatch struct {
	Starts []Start `json:"starts,omitempty"`
	Offers []Offer `json:"offers,omitempty"`
}

const (
	maxDispatch      = 100
	maxDispatchBytes = 512 << 10
)

// scheduleOffer keeps one offer at most on its way to a wait, so that a run that is slow or down is not flooded.
func (s *State) scheduleOffer(armed *Armed) {
	if !armed.offering && armed.isOwed() {
		armed.offering = true
		s.offers = append(s.offers, armed)
	}
}

func (a *Armed) isOwed() bool { return a.Acked < len(a.Held) || a.Closing && !a.answered }

// HasWork reports whether [State.Work] may return something.
func (s *State) HasWork() bool { return len(s.starts)+len(s.offers) > 0 }

// Work takes the next batch out of the outbox. Queues restored from a snapshot offer it again unless it was confirmed.
func (s *State) Work() (work Dispatch, found bool) {
	count, size := 0, 0
	hasRoom := func() bool { return count < maxDispatch && size < maxDispatchBytes }
	for ; len(s.offers) > 0 && hasRoom(); s.offers = s.offers[1:] {
		if armed := s.offers[0]; s.triggers[armed.id()] == armed && armed.isOwed() {
			offer, offerSize := s.offer(armed)
			work.Offers, count, size = append(work.Offers, offer), count+1, size+offerSize
		}
	}
	for ; len(s.starts) > 0 && hasRoom(); s.starts = s.starts[1:] {
		if entry := s.starts[0]; entry.Unstarted {
			work.Starts = append(work.Starts, Start{Flow: entry.Flow, Run: entry.Run, Arrival: entry.Arrival})
			count, size = count+1, size+entry.size()
		}
	}
	return work, count > 0
}

func (s *State) offer(armed *Armed) (offer Offer, size int) {
	offer = Offer{Wait: armed.Wait, Upto: armed.Acked}
	for _, key := range armed.Held[armed.Acked:] {
		entry := s.entries[key]
		if entry == nil {
			offer.Upto++ // its batch was committed and archived while the trigger lingered
			continue
		}
		// A stream's batch was cut to size when it was made, and must arrive whole.
		if !armed.Stream && !fitsBatch(len(offer.Arrivals), size, entry) {
			break
		}
		offer.Arrivals, offer.Upto, size = append(offer.Arrivals, entry.Arrival), offer.Upto+1, size+entry.size()
	}
	offer.Last = armed.Closing && offer.Upto == len(armed.Held)
	// An offer of nothing gets no acknowledgement, and must not hold up the next.
	armed.answered, armed.offering = offer.Last, offer.Upto > armed.Acked
	return offer, size
}

// Started notes that the given runs exist. It can be applied in any order with messages.
func (s *State) Started(runs []string) {
	for _, run := range runs {
		if owner := s.runs[run]; owner != nil {
			for _, entry := range inOrder(owner.entries) {
				entry.Unstarted = false
			}
		}
	}
}

// MaxWeight bounds the queues, so that their snapshot fits a workflow's history. It is about 250,000 files.
const MaxWeight = 30 << 20

// Full reports whether the queues must take no more arrivals for now.
func (s *State) Full() bool { return s.weight > MaxWeight }

// weight is about what the entry adds to a compressed snapshot.
func (e *Entry) weight() int { return 96 + len(e.Name) + len(e.Key) + len(e.Data) }

// size is at least the entry's length as JSON in an offer, and about its length in a snapshot.
func (e *Entry) size() int { return arrivalSize(e.Arrival) }

func arrivalSize(a flow.Arrival) int {
	return 256 + len(a.ID) + 3*len(a.Name) + len(a.Key) + len(a.Data)
}

func (a *Armed) weight() int { return 96 + len(a.Run) + len(a.Stage) + len(a.Check) }
