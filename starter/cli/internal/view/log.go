package view

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/sluiceflow/sluice/internal/text"
)

// NewLogger returns a logger in slog's text format, which escapes what a terminal would act on.
// The problems of a project file follow on lines of their own, for their carets to line up.
func NewLogger(screen io.Writer, level slog.Level) *slog.Logger {
	return slog.New(&problemsBelow{Handler: slog.NewTextHandler(screen, &slog.HandlerOptions{Level: level}), screen: screen})
}

type problemsBelow struct {
	slog.Handler
	screen io.Writer
}

func (h *problemsBelow) Handle(ctx context.Context, record slog.Record) error {
	rest, problems := slog.NewRecord(record.Time, record.Level, record.Message, record.PC), ""
	for attr := range record.Attrs {
		if attr.Key == "problems" {
			problems = "  " + strings.ReplaceAll(text.Block(attr.Value.String()), "\n", "\n  ") + "\n"
		} else {
			rest.AddAttrs(attr)
		}
	}
	if err := h.Handler.Handle(ctx, rest); err != nil || problems == "" {
		return err
	}
	_, err := io.WriteString(h.screen, problems)
	return err
}
