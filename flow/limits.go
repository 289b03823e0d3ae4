package flow

// The limits of a run. They keep it inside Temporal's default limits, past
// which the server would terminate the run with no undo.
const (
	// MaxIDLength is the longest id of a flow, stage, run or event, in bytes.
	MaxIDLength = 200
	// MaxDepth is how deeply nodes can nest.
	MaxDepth = 100
	// MaxStages is the number of nodes in one run, dynamic ones included.
	MaxStages = 100_000
	// MaxContext is the size of a run's data, and of its parameters, as JSON.
	MaxContext = 1 << 20
	// MaxInlineOutput is what an inline stage can write.
	MaxInlineOutput = 64 << 10
	// MaxParallelOutput is shared evenly by the stages that run side by side.
	MaxParallelOutput = 16 << 20
	// MaxInFlight is how many stages of one run execute at once. The rest wait their turn.
	MaxInFlight = 500
	// MaxRecord is the compressed size of all that a run remembers for its undo.
	MaxRecord = 1280 << 10
	// MaxEventData is the size of an event's data.
	MaxEventData = 64 << 10
	// MaxErrorMessage is the length to which a failure's message is cut.
	MaxErrorMessage = 4 << 10
	// MaxCount is the largest count of a counting wait.
	MaxCount = 10_000
)
