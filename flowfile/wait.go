package flowfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile/internal/expression"
	"github.com/sluiceflow/sluice/internal/pattern"
)

// waitHolder is the stage, or the child of a cascade, that a wait is written in.
type waitHolder struct {
	place
	stages []*stageSpec
}

func (spec *waitSpec) kind() string {
	kinds := []string{"file", "event", "stream", "all", "any", "for"}
	if !spec.has("stream") {
		kinds = append(kinds, "until")
	}
	kind := spec.oneOf("a wait", kinds...)
	for key, kinds := range map[string][]string{
		"where": {"file"}, "key": {"event", "stream"}, "count": {"file", "event"}, "from": {"stream"}, "timezone": {"until"},
		"check": {"file", "event", "stream", "for", "until"},
	} {
		if kind != "" && !slices.Contains(kinds, kind) {
			spec.refuse("", "applies to a wait with "+strings.Join(kinds, " or "), key)
		}
	}
	return kind
}

func (l *loader) wait(s scope, id string, spec *waitSpec, holder waitHolder) *flow.Node {
	kind := spec.kind()
	if kind != "stream" {
		holder.refuse("", "applies to a wait with stream", "stages")
	}
	node := l.trigger(s, id, kind, spec, holder)
	if node == nil {
		return flow.WaitFor(id, 0)
	}
	if spec.has("key") && (kind == "event" || kind == "stream") {
		node = node.Key(notEmpty(l.template(spec.value("key"), noSecrets)))
	}
	if spec.Count > flow.MaxCount {
		spec.value("count").fault("", "count is over the limit of %d", flow.MaxCount)
	} else if spec.Count > 0 && kind != "stream" {
		node = node.Count(spec.Count)
	}
	if spec.Timeout > 0 {
		node = node.Timeout(spec.Timeout)
	}
	if spec.has("on_timeout") && !spec.has("timeout") && !holder.has("timeout") {
		spec.refuse("", "needs a timeout", "on_timeout")
	}
	if spec.OnTimeout == "continue" {
		node = node.ContinueOnTimeout()
	}
	if spec.Check == nil || kind == "all" || kind == "any" {
		spec.refuse("", "applies to a wait with a check", "stuck_after")
		return node
	}
	return node.Check(l.runtime.check(l.command(spec.Check, s.ownEnv))).StuckAfter(spec.StuckAfter)
}

// trigger returns the bare wait, or nil after a mistake.
func (l *loader) trigger(s scope, id, kind string, spec *waitSpec, holder waitHolder) *flow.Node {
	switch kind {
	case "file":
		return l.fileWait(id, spec)
	case "event":
		if spec.value("event").check(checkEvent(spec.Event)) {
			return flow.WaitEvent(id, spec.Event)
		}
	case "for":
		return flow.WaitFor(id, spec.For)
	case "until":
		return flow.WaitUntil(id, l.moment(spec))
	case "stream":
		return l.stream(s, id, spec, holder)
	case "all":
		if waits := l.children(s, spec.value(kind), spec.All); len(waits) > 0 {
			return flow.WaitAll(id, waits...)
		}
	case "any":
		if waits := l.children(s, spec.value(kind), spec.Any); len(waits) > 0 {
			return flow.WaitAny(id, waits...)
		}
	}
	return nil
}

// shared returns the same node each time that a wait for a file or an event is written out.
func (l *loader) shared(node *flow.Node, spec *waitSpec) *flow.Node {
	if !spec.has("file") && !spec.has("event") {
		return node
	}
	if l.waits[spec] == nil {
		l.waits[spec] = node
	}
	return l.waits[spec]
}

var embedded = regexp.MustCompile(`\$\{\{\s*(.*?)\s*\}\}`)

func (l *loader) fileWait(id string, spec *waitSpec) *flow.Node {
	at, source := spec.value("file"), string(spec.File)
	if strings.Contains(source, expression.Open) {
		inside, name := firstExpression(source)
		hint := fmt.Sprintf(`write file: %q and where: {%s: "${{ %s }}"}`, strings.Replace(source, embedded.FindString(source), "{"+name+"}", 1), name, inside)
		at.faultIn(expression.Open, 0, hint, "a file pattern cannot hold ${{ }}: a file is routed before any run asks for it")
		return nil
	}
	compiled, err := pattern.Compile(source)
	if !at.check(err) {
		return nil
	}
	node := flow.WaitFile(id, source)
	if len(spec.Where) == 0 {
		return node
	}
	for key := range spec.value("where").entries {
		if !slices.Contains(compiled.Captures(), key.node.Value) {
			key.fault(suggest(key.node.Value, compiled.Captures()), "the pattern has no capture {%s}", key.node.Value)
		}
	}
	return node.Where(l.templates(spec.value("where"), noSecrets).fill)
}

// notEmpty keeps an empty key from matching the events of every other run.
func notEmpty(key expression.Template) func(*flow.Context) (string, error) {
	return func(ctx *flow.Context) (string, error) {
		value, err := key.Text(ctx)
		if err == nil && value == "" {
			err = errors.New("the wait's key is empty")
		}
		return value, err
	}
}

func (l *loader) stream(s scope, id string, spec *waitSpec, holder waitHolder) *flow.Node {
	holder.oneOf("a stream", "stages")
	body := l.stageList(s.child(bodyID), holder.stages)
	if !spec.value("stream").check(checkEvent(spec.Stream)) {
		return nil
	}
	node := flow.Stream(id, spec.Stream, body...)
	if spec.has("from") {
		node = node.FromOffset(int64(spec.From))
	}
	if spec.has("until") {
		node = node.Until(l.expression(spec.value("until")).Bool)
	}
	return node
}

func (l *loader) children(outer scope, list place, specs []*childSpec) (waits []*flow.Node) {
	if len(specs) == 0 {
		list.fault("", "this needs one or more waits")
	}
	ids := siblings{}
	for _, child := range specs {
		s, spec := outer.child(child.ID), &child.waitSpec
		if !ids.admit(child.place, child.ID) || !l.admit(s, child.place) {
			continue
		}
		if child.Wait != nil {
			spec = child.Wait
			for key := range child.entries {
				if !slices.Contains([]string{"id", "wait", "stages"}, key.node.Value) {
					key.fault("", "%s belongs inside wait", key.node.Value)
				}
			}
		}
		waits = append(waits, l.shared(l.wait(s, child.ID, spec, waitHolder{child.place, child.Stages}), spec))
	}
	return waits
}

func (l *loader) moment(spec *waitSpec) func(*flow.Context) (time.Time, error) {
	var zone *time.Location
	if spec.Timezone != "" && spec.value("timezone").check(checkZone(spec.Timezone)) {
		zone, _ = time.LoadLocation(spec.Timezone) // it has just been checked
	}
	until := l.template(spec.value("until"), noSecrets)
	if written, static := until.Static(); static {
		_, err := parseMoment(written, zone, time.Time{})
		spec.value("until").check(err)
	}
	return func(ctx *flow.Context) (time.Time, error) {
		written, err := until.Text(ctx)
		if err != nil {
			return time.Time{}, err
		}
		return parseMoment(written, zone, ctx.Started)
	}
}

// parseMoment reads a full time, or a time of day that stands for the first one
// after started. Without a zone, that is in the zone of started.
func parseMoment(written string, zone *time.Location, started time.Time) (time.Time, error) {
	written = strings.TrimSpace(written)
	if moment, err := time.Parse(time.RFC3339, written); err == nil {
		return moment, nil
	}
	clock, err := time.Parse("15:04", written)
	if err != nil {
		return time.Time{}, fmt.Errorf("bad time %.100q: write HH:MM, or RFC 3339 such as 2027-03-01T18:00:00Z", written)
	}
	if zone != nil {
		started = started.In(zone)
	}
	for year, month, day := started.Date(); ; day++ {
		if moment := time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, started.Location()); moment.After(started) {
			return moment, nil
		}
	}
}
