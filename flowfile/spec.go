package flowfile

import (
	"time"

	"go.yaml.in/yaml/v4"
)

// The types below are the grammar of a project file. The decoder and the JSON
// Schema both follow their tags: key is the name in YAML, enum lists the allowed
// words, and min is the least number. A duration can be zero only if its min says so.

type (
	// templated is text that may hold ${{ }}. A plain string may not.
	templated string
	// words is one text, or a list of them.
	words []string
	// period is a duration, or off.
	period time.Duration
	// anyValue is any JSON value, with ${{ }} in its texts.
	anyValue = *yaml.Node
)

// commandSpec is a shell script, or a list of arguments.
type commandSpec struct {
	place
	script string
	argv   []templated
}

// actionSpec is a command, or a mapping that holds one action.
type actionSpec struct {
	place
	Run  *commandSpec `key:"run" doc:"A shell script, or a list of arguments."`
	HTTP *httpSpec    `key:"http" doc:"An HTTP request."`
}

type projectSpec struct {
	partSpec
	Name      string        `key:"name" doc:"Separates projects on one cluster. Default: the folder's name."`
	Include   words         `key:"include" doc:"Further files with flows and inboxes, as paths or globs."`
	Store     string        `key:"store" doc:"Where files and logs are kept: a bucket's URL or a folder."`
	Queues    queuesSpec    `key:"queues" doc:"How long arrivals stay in the queues."`
	Sweep     sweepSpec     `key:"sweep" doc:"The periodic repair pass."`
	Retention time.Duration `key:"retention" doc:"How long the embedded server keeps closed runs."`
}

// partSpec is what any of a project's files can hold.
type partSpec struct {
	place
	Inboxes map[string]*inboxSpec `key:"inboxes" doc:"Where files and events come from, by name."`
	Flows   map[string]*flowSpec  `key:"flows" doc:"The flows, by name."`
}

type queuesSpec struct {
	place
	WaitLifespan  time.Duration `key:"wait_lifespan" doc:"How long an arrival waits for a consumer."`
	ErrorLifespan time.Duration `key:"error_lifespan" doc:"How long an error record is kept."`
}

type sweepSpec struct {
	place
	Every period `key:"every" doc:"The time between sweeps, or off."`
}

type inboxSpec struct {
	place
	Dir             string        `key:"dir" doc:"A folder to take files from."`
	Bucket          string        `key:"bucket" doc:"The URL of a bucket to take files from."`
	NATS            string        `key:"nats" doc:"The URL of a NATS server to take events from."`
	Subject         string        `key:"subject" doc:"The NATS subject."`
	Ready           string        `key:"ready" enum:"settle,rename,marker" doc:"How a finished file is recognised."`
	Settle          time.Duration `key:"settle" min:"0" doc:"How long a file must be unchanged."`
	Marker          string        `key:"marker" doc:"The name of the file that marks another as finished. Default: {name}.done."`
	Duplicates      string        `key:"duplicates" enum:"name,content,allow" doc:"Which files count as repeats."`
	DuplicateWindow time.Duration `key:"duplicate_window" min:"0" doc:"How far back a repeat is looked for."`
}

type flowSpec struct {
	place
	Description string     `key:"description" doc:"A note for readers."`
	On          *startSpec `key:"on" doc:"What starts the flow by itself."`
	bodySpec
}

// bodySpec holds the keys that flows and stages share.
type bodySpec struct {
	Params        map[string]anyValue  `key:"params" doc:"Parameters. One with no value must be given."`
	Stages        []*stageSpec         `key:"stages" doc:"Stages that run in order."`
	Strategy      string               `key:"strategy" enum:"cancel_on_error,ignore_on_error" doc:"Whether a failure undoes the finished stages."`
	Timeout       time.Duration        `key:"timeout" doc:"Limits each attempt of a stage, or the whole of a group."`
	Env           map[string]templated `key:"env" doc:"Environment variables for commands, here and below."`
	Retry         *retrySpec           `key:"retry" doc:"Tries a stage again after its own failure, here and below."`
	Inline        *bool                `key:"inline" doc:"Runs short stages as local activities, here and below."`
	TaskQueue     string               `key:"task_queue" doc:"Sends stages to the workers of this queue, here and below."`
	OnError       *stageSpec           `key:"on_error" doc:"Runs after a failure under ignore_on_error."`
	OnCancel      *stageSpec           `key:"on_cancel" doc:"Runs after the flow is undone."`
	OnCancelError *stageSpec           `key:"on_cancel_error" doc:"Runs after an undo has failed."`
	OnSkip        *stageSpec           `key:"on_skip" doc:"Runs when a nested flow is skipped."`
}

type startSpec struct {
	place
	File     words         `key:"file" doc:"A pattern for file names. Its {captures} become parameters."`
	Event    words         `key:"event" doc:"The name of an event."`
	Schedule string        `key:"schedule" doc:"Five cron fields, or a shorthand such as @daily."`
	Timezone string        `key:"timezone" doc:"The schedule's IANA time zone. Default: UTC."`
	Overlap  string        `key:"overlap" enum:"allow,skip,queue" doc:"What to do when the previous run has not ended."`
	CatchUp  time.Duration `key:"catch_up" min:"0" doc:"How late a missed start is still made."`
}

type stageSpec struct {
	place
	ID          string       `key:"id" doc:"Names the stage. Unique among its siblings."`
	Description string       `key:"description" doc:"A note for readers."`
	Run         *commandSpec `key:"run" doc:"A shell script, or a list of arguments."`
	HTTP        *httpSpec    `key:"http" doc:"An HTTP request. The response goes into the data under the stage's id."`
	Wait        *waitSpec    `key:"wait" doc:"Waits for a file, an event or a time."`
	Parallel    []*stageSpec `key:"parallel" doc:"Stages that run side by side."`
	Use         string       `key:"use" doc:"The name of a flow, or of a Go stage, to run here."`
	bodySpec
	If             templated   `key:"if" doc:"An expression. The stage is skipped unless it is true."`
	ForEach        anyValue    `key:"for_each" doc:"A list, or an expression that gives one. The stage runs for each item."`
	As             string      `key:"as" doc:"The parameter that holds the item. Default: item."`
	Limit          int         `key:"limit" min:"1" doc:"How many branches or items run at a time."`
	FailFast       bool        `key:"fail_fast" doc:"Interrupts the other branches or items when one fails."`
	Recover        *actionSpec `key:"recover" doc:"Runs when the last attempt has failed. If it succeeds, the flow goes on."`
	Cancel         *actionSpec `key:"cancel" doc:"Undoes the stage."`
	CancelIfFailed *bool       `key:"cancel_if_failed" doc:"Whether the stage is undone when it has itself failed."`
	Once           bool        `key:"once" doc:"Keeps a stage that a worker's death cut off from running again."`
}

type retrySpec struct {
	place
	Attempts   int           `key:"attempts" min:"1" doc:"The number of attempts, the first included."`
	Backoff    time.Duration `key:"backoff" min:"0" doc:"The first pause. It doubles each time. Default: 1s."`
	MaxBackoff time.Duration `key:"max_backoff" doc:"The longest pause."`
}

type httpSpec struct {
	place
	Method  string               `key:"method" doc:"Default: POST with json or body, else GET."`
	URL     templated            `key:"url" doc:"An http or https URL. Values are escaped for their place in it."`
	Headers map[string]templated `key:"headers" doc:"Request headers."`
	JSON    anyValue             `key:"json" doc:"A value to send as JSON."`
	Body    templated            `key:"body" doc:"Text to send."`
}

type waitSpec struct {
	place
	File       templated            `key:"file" doc:"A pattern for the name of a file."`
	Where      map[string]templated `key:"where" doc:"Values that the pattern's captures must have."`
	Event      string               `key:"event" doc:"The name of an event."`
	Key        templated            `key:"key" doc:"The key that events must have."`
	Count      int                  `key:"count" min:"1" doc:"How many files or events to wait for."`
	For        time.Duration        `key:"for" min:"0" doc:"A length of time to wait."`
	Until      templated            `key:"until" doc:"A time, as RFC 3339 or HH:MM. On a stream, the expression that ends it."`
	Timezone   string               `key:"timezone" doc:"The IANA time zone of an HH:MM."`
	Stream     string               `key:"stream" doc:"The name of events for which the stage's stages run, batch by batch."`
	From       int                  `key:"from" min:"0" doc:"The first offset of a stream."`
	All        []*childSpec         `key:"all" doc:"Waits that must all fire."`
	Any        []*childSpec         `key:"any" doc:"Waits of which one must fire."`
	Timeout    time.Duration        `key:"timeout" doc:"How long to wait at most."`
	OnTimeout  string               `key:"on_timeout" enum:"fail,continue" doc:"What happens at the timeout. Default: fail."`
	Check      *commandSpec         `key:"check" doc:"A command that the sweep runs. Exit status 0 fires the wait."`
	StuckAfter time.Duration        `key:"stuck_after" min:"0" doc:"How long the wait is quiet before its check runs."`
}

// childSpec is a wait inside all or any. Its keys stand beside its id, or under wait.
type childSpec struct {
	waitSpec
	ID     string       `key:"id" doc:"Names the wait. Unique among its siblings."`
	Wait   *waitSpec    `key:"wait" doc:"The wait's keys, if they do not stand beside the id."`
	Stages []*stageSpec `key:"stages" doc:"The body of a stream."`
}
