package flow

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// ReservedPrefix starts the names that are Sluice's own.
const ReservedPrefix = "sluice:"

// The keys under which the engine keeps its own entries among the parameters and the data.
const (
	FileKey  = ReservedPrefix + "file"
	EventKey = ReservedPrefix + "event"
	ErrorKey = ReservedPrefix + "error"
)

// IsReserved reports whether name is Sluice's own.
func IsReserved(name string) bool { return strings.HasPrefix(name, ReservedPrefix) }

// Info says which call of which run a [Context] belongs to.
type Info struct {
	RunID string
	// Flow is the top-level flow. FlowID is the path of the innermost flow, starting with Flow.
	Flow, FlowID string
	// Stage is the stage's id, and Path its place in the run, such as publish/index.
	Stage, Path string
	// Attempt counts from 1.
	Attempt int
	// Key is an idempotency key: the same on every attempt of this call, and on no other call.
	Key string
	// Started is when the run began. For a scheduled run it is the time it was due, in the schedule's time zone.
	Started time.Time
	// Sweep is true when the sweep calls a wait's check.
	Sweep bool
	// Log takes the stage's output, for sluice logs.
	Log    io.Writer
	Logger *slog.Logger
}

// Context is what a stage sees and changes. It is done when the stage must stop.
// Its methods are safe for concurrent use.
type Context struct {
	context.Context
	Info
	params Source
	data   *draft
}

// NewContext returns a context over the given values. The engine makes one for
// each call; a unit test can make its own.
func NewContext(ctx context.Context, info Info, params, data Source) *Context {
	if info.Log == nil {
		info.Log = io.Discard
	}
	if info.Logger == nil {
		info.Logger = slog.Default()
	}
	return &Context{Context: ctx, Info: info, params: params, data: &draft{base: data}}
}

// WithContext returns a context with the same values that is done when ctx is.
func (c *Context) WithContext(ctx context.Context) *Context {
	changed := *c
	changed.Context = ctx
	return &changed
}

// Params returns the parameters. Those of a nested flow override its parent's.
func (c *Context) Params() Source { return public{c.params} }

// Data returns what earlier stages wrote, with this stage's own changes.
func (c *Context) Data() Source { return public{c.data} }

// Set writes a value that can be encoded as JSON. It is kept even if the stage then fails.
func (c *Context) Set(key string, value any) error {
	raw, err := encode(key, value)
	if err == nil {
		c.data.put(key, raw)
	}
	return err
}

// Remove takes a key out of the data.
func (c *Context) Remove(key string) { c.data.put(key, nil) }

// Changes returns what has been set and removed through this context.
func (c *Context) Changes() Changes { return c.data.changes() }

// File returns the file that started the run, else the latest one waited for, else nil.
func (c *Context) File() (*Arrival, error) { return c.arrival(FileKey) }

// Event returns the event that started the run, else the latest one waited for, else nil.
func (c *Context) Event() (*Arrival, error) { return c.arrival(EventKey) }

// Failure returns, inside a hook, the failure that made it run. Elsewhere it is nil.
func (c *Context) Failure() (*Failure, error) { return optional[Failure](ErrorKey, c.params) }

func (c *Context) arrival(key string) (*Arrival, error) {
	return optional[Arrival](key, c.params, c.data)
}

func optional[T any](key string, sources ...Source) (*T, error) {
	for _, source := range sources {
		if value, err := decode[*T]("context", source, key); !errors.Is(err, ErrNoValue) {
			return value, err
		}
	}
	return nil, nil
}

// public hides the engine's own entries.
type public struct{ Source }

func (p public) All() (Data, error) {
	all, err := p.Source.All()
	maps.DeleteFunc(all, func(key string, _ json.RawMessage) bool { return IsReserved(key) })
	return all, err
}

// draft lays a stage's changes over the data it was given. A nil value is a removal.
type draft struct {
	base    Source
	mu      sync.Mutex
	written Data
}

func (d *draft) put(key string, value json.RawMessage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.written == nil {
		d.written = Data{}
	}
	d.written[key] = value
}

func (d *draft) Get(key string) (json.RawMessage, error) {
	d.mu.Lock()
	value, written := d.written[key]
	d.mu.Unlock()
	if written {
		return value, nil
	}
	return d.base.Get(key)
}

func (d *draft) All() (Data, error) {
	all, err := d.base.All()
	if err != nil {
		return nil, err
	}
	changes := d.changes()
	maps.Copy(all, changes.Set)
	for _, key := range changes.Removed {
		delete(all, key)
	}
	return all, nil
}

func (d *draft) changes() Changes {
	d.mu.Lock()
	defer d.mu.Unlock()
	changes := Changes{Set: maps.Clone(d.written)}
	for key, value := range d.written {
		if value == nil {
			changes.Removed = append(changes.Removed, key)
			delete(changes.Set, key)
		}
	}
	slices.Sort(changes.Removed)
	return changes
}
