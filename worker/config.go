package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

// The defaults of a [Config].
const (
	DefaultSweepEvery   = 30 * time.Second
	DefaultLogRetention = 30 * 24 * time.Hour
)

// Config says what a worker serves. Only Flows or File is required. Where a
// field is zero, File's setting holds, and then the default.
type Config struct {
	// Project, Temporal, Codecs, Kinds and Logger are those of a starter.Config.
	Project  string
	Temporal client.Options
	Codecs   []converter.PayloadCodec
	Kinds    map[string]workflows.Kind
	Logger   *slog.Logger

	// Flows are the flows written in Go.
	Flows []*flow.Node
	// File is a loaded project file, whose flows are served too.
	File *flowfile.Project
	// Stages are the Go stages that File was loaded with. Its later and earlier versions get them too.
	Stages []*flow.Node
	// Reload makes the worker follow changes of File on disk. It keeps the last good version while the files are invalid.
	Reload bool

	// Store holds files, logs and project versions, of this project alone. It is needed for inboxes. With a File
	// it defaults to the project's [store.Area] in the folder that the file names, or in .sluice/store beside it.
	Store store.Store
	// Inboxes are watched beside those of File.
	Inboxes []queueadapter.Inbox
	// OpenInbox opens File's bucket and broker inboxes, whose SDKs this package does not link.
	OpenInbox func(ctx context.Context, project string, inbox flowfile.Inbox) (queueadapter.Source, error)

	// WaitLifespan defaults to 7 days, and ErrorLifespan to 30.
	WaitLifespan, ErrorLifespan time.Duration
	// SweepEvery defaults to [DefaultSweepEvery]. A negative value turns the periodic sweep off.
	SweepEvery time.Duration
	// AckTimeout is how long an offer to a run can go unconfirmed before the sweep repeats it. The default is 5 seconds.
	AckTimeout time.Duration

	// TaskQueues limits the worker to stages of these task queues, where "default" stands
	// for the runs themselves and all other stages. By default it serves every one.
	TaskQueues []string
	// NoInboxes and NoSchedules leave those to other workers, as suits one that is up for a single run.
	NoInboxes, NoSchedules bool
	// Report, if set, logs the report of each run that ends on this worker, at the info level and in that format.
	Report *flow.Format
	// Tune can change the options of the Temporal workers, such as how many stages run at once.
	Tune func(*sdkworker.Options)
	// HistoryLength makes new runs, and the queues, continue as new after that many events. It is for tests.
	HistoryLength int
}

// withDefaults checks the settings that cannot change while the worker runs.
func (c Config) withDefaults() (Config, error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.File == nil {
		if c.Store == nil && len(c.Inboxes) > 0 {
			return c, errors.New("inboxes need a Store")
		}
		return c, nil
	}
	c.Project = cmp.Or(c.Project, c.File.Name)
	if c.Store != nil {
		return c, nil
	}
	if strings.Contains(c.File.Store, "://") {
		return c, fmt.Errorf("the project's store is %s: open its store.Area with package bucketstore and set Store", c.File.Store)
	}
	area, err := store.Area(cmp.Or(c.File.Store, filepath.Join(c.File.Dir, ".sluice", "store")), c.Project)
	if err == nil {
		c.Store, err = store.OpenDir(area)
	}
	return c, err
}
