package services

import (
	"context"
	"log/slog"

	"go.temporal.io/server/common/log/tag"
)

// quietLogger passes on Temporal's warnings and errors at the debug level. They concern a
// cluster's operator, and a plain stop or a cancelled call produces several.
type quietLogger struct{ logger *slog.Logger }

func (quietLogger) Debug(string, ...tag.Tag)             {}
func (quietLogger) Info(string, ...tag.Tag)              {}
func (l quietLogger) Warn(msg string, tags ...tag.Tag)   { l.log(slog.LevelDebug, msg, tags) }
func (l quietLogger) Error(msg string, tags ...tag.Tag)  { l.log(slog.LevelDebug, msg, tags) }
func (l quietLogger) DPanic(msg string, tags ...tag.Tag) { l.log(slog.LevelDebug, msg, tags) }
func (l quietLogger) Panic(msg string, tags ...tag.Tag)  { l.Fatal(msg, tags...) }

// Fatal must not return: its callers go on as if nothing had failed.
func (l quietLogger) Fatal(msg string, tags ...tag.Tag) {
	l.log(slog.LevelError, msg, tags)
	panic("embedded Temporal server: " + msg)
}

func (l quietLogger) log(level slog.Level, msg string, tags []tag.Tag) {
	ctx := context.Background()
	if !l.logger.Enabled(ctx, level) {
		return
	}
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	l.logger.LogAttrs(ctx, level, "temporal: "+msg, attrs...)
}
