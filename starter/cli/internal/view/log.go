package view

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/sluiceflow/sluice/internal/text"
)

// NewLogger returns a logger in slog's text format, which escapes what a terminal would act on.
// A project file's problems and a run's report follow on lines of their own, to keep their carets and indents.
func NewLogger(screen io.Writer, level slog.Level) *slog.Logger {
	return slog.New(&linesBelow{Handler: slog.NewTextHandler(screen, &slog.HandlerOptions{Level: level}), screen: screen})
}

type linesBelow struct {
	slog.Handler
	screen io.Writer
}

func (h *linesBelow) Handle(ctx context.Context, record slog.Record) error {
	rest, lines := slog.NewRecord(record.Time, record.Level, record.Message, record.PC), ""
	for attr := range record.Attrs {
		if attr.Key == "problems" || attr.Key == "report" {
			lines = "  " + strings.ReplaceAll(text.Block(strings.TrimSuffix(attr.Value.String(), "\n")), "\n", "\n  ") + "\n"
		} else {
			rest.AddAttrs(attr)
		}
	}
	if err := h.Handler.Handle(ctx, rest); err != nil || lines == "" {
		return err
	}
	_, err := io.WriteString(h.screen, lines)
	return err
}

func (h *linesBelow) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &linesBelow{Handler: h.Handler.WithAttrs(attrs), screen: h.screen}
}
