package graph

import "github.com/sluiceflow/sluice/flow"

const (
	inkColour  = "#1f2328"
	noteColour = "#49525c"
	lineColour = "#6e7781"
	undoColour = "#bc4c00"
)

// colours are those of a box. Its status is written in it too, so colour is never the only sign.
type colours struct{ fill, stroke string }

func (b *box) colours() (c colours) {
	failure := colours{"#ffebe9", "#cf222e"}
	switch b.status {
	case flow.Success, flow.Recovered:
		c = colours{"#dafbe1", "#1a7f37"}
	case flow.Failed:
		c = failure
	case flow.CancellationFailed:
		c = colours{"#ffb8b3", "#82071e"}
	case flow.Cancelled:
		c = colours{"#ffe7d1", undoColour}
	case flow.CancellationIgnored:
		c = colours{"#fff8c5", "#9a6700"}
	case flow.InProgress, flow.Waiting:
		c = colours{"#ddf4ff", "#0969da"}
	case flow.Skipped, flow.Pending:
		c = colours{"#f6f8fa", "#afb8c1"}
	default:
		c = colours{"#f6f8fa", lineColour}
	}
	if b.failed && b.status == flow.Cancelled {
		c = failure
	}
	if b.isFrame() {
		c.fill = "#ffffff"
	}
	return c
}
