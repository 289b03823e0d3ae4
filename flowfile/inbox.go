package flowfile

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

const markerName = "{name}"

func (l *loader) inboxes(parts []*partSpec) {
	// An inbox takes every file in its folder, so it must have the folder to itself.
	owners := map[string]string{l.project.Store: "the store"}
	for _, source := range l.project.Sources {
		owners[filepath.Dir(filepath.Join(l.project.Dir, source.Path))] = source.Path
	}
	named(parts, "inboxes", func(part *partSpec, name string) {
		spec := part.Inboxes[name]
		inbox := l.inbox(name, spec)
		if location := cmp.Or(inbox.Dir, inbox.Bucket); location != "" {
			if owner, taken := owners[location]; taken {
				spec.value("dir").fault("give the inbox a folder of its own", "inbox %s would take the files of %s", name, owner)
			}
			owners[location] = "inbox " + name
		}
		l.project.Inboxes = append(l.project.Inboxes, inbox)
	})
}

func (l *loader) inbox(name string, spec *inboxSpec) Inbox {
	inbox := Inbox{
		Name: name, Bucket: spec.Bucket, NATS: spec.NATS, Subject: spec.Subject,
		Ready: spec.Ready, Settle: spec.Settle, Marker: spec.Marker,
		Duplicates: flow.Duplicates(spec.Duplicates), DuplicateWindow: spec.DuplicateWindow,
	}
	kind := spec.oneOf("an inbox", "dir", "bucket", "nats")
	if spec.Dir != "" {
		inbox.Dir = l.absolute(spec.value("dir"), spec.Dir)
	}
	if address, err := url.Parse(spec.Bucket); kind == "bucket" && (err != nil || address.Scheme == "") {
		spec.value("bucket").fault("for example s3://drop?prefix=in/", "bucket must be a URL")
	}
	if kind == "nats" {
		spec.oneOf("a nats inbox", "subject")
		spec.refuse("", "applies to an inbox of files", "ready", "settle", "marker", "duplicates", "duplicate_window")
		return inbox
	}
	spec.refuse("", "applies to a nats inbox", "subject")
	if !slices.Contains([]string{"", "settle"}, spec.Ready) {
		spec.refuse("", "applies only with ready: settle", "settle")
	}
	if spec.Ready != "marker" {
		spec.refuse("", "applies only with ready: marker", "marker")
		return inbox
	}
	inbox.Marker = cmp.Or(inbox.Marker, markerName+".done")
	if !strings.Contains(inbox.Marker, "{") || inbox.Marker == markerName || strings.Contains(inbox.Marker, "/") {
		spec.value("marker").fault(`for example "{name}.done"`, "marker must be a file's name that is made from {name}")
	}
	return inbox
}
