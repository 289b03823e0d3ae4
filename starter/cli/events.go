package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/starter"
)

// maxDataInput leaves room for the spaces of indented JSON, which do not count against an event's limit.
const maxDataInput = 16 * flow.MaxEventData

func (a *app) sendCommand() *cobra.Command {
	var event starter.Event
	var offset, data string
	command := &cobra.Command{
		Use:               "send EVENT",
		Short:             "Deliver an event",
		Args:              arguments(1, 1),
		ValidArgsFunction: firstOnly(a.completeEvents),
		RunE: func(command *cobra.Command, args []string) (err error) {
			event.Name = args[0]
			if command.Flags().Changed("offset") {
				// The flag library would read 010 as octal.
				number, err := strconv.ParseInt(offset, 10, 64)
				if err != nil {
					return usage("--offset: %.50q is not a whole number", offset)
				}
				event.Offset = &number
			}
			if command.Flags().Changed("data") {
				if event.Data, err = a.readData(data); err != nil {
					return usage("read --data: %w", err)
				}
			}
			if _, err := event.Arrival(time.Now()); err != nil {
				return usage("send %.200q: %w", event.Name, err)
			}
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				ids, err := engine.Send(command.Context(), event)
				if err != nil {
					return err
				}
				return a.print(map[string]string{"id": ids[0], "name": event.Name, "key": event.Key}, func(out *printer) { out.line("%s", ids[0]) })
			})
		},
	}
	command.Flags().StringVar(&event.Key, "key", "", "the `KEY` that a wait matches, such as an order's number")
	command.Flags().StringVar(&event.ID, "id", "", "the event's `ID`, which makes sending it again harmless")
	command.Flags().StringVar(&offset, "offset", "", "the event's place `N` in its stream")
	command.Flags().StringVar(&data, "data", "", "the event's data: `JSON`, @FILE, or - for stdin")
	return command
}

// readData passes the JSON on as text, so that numbers keep every digit.
func (a *app) readData(given string) (json.RawMessage, error) {
	var source io.Reader = strings.NewReader(given)
	if given == "-" || given == "@-" {
		source = a.in
	} else if path, isFile := strings.CutPrefix(given, "@"); isFile {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxDataInput+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxDataInput {
		return nil, fmt.Errorf("it is over the limit of %d bytes; send a file instead", flow.MaxEventData)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, content); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	return compact.Bytes(), nil
}

func (a *app) triggersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "triggers",
		Short: "List what each run waits for",
		Args:  arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withEngine(command.Context(), func(_ *session, engine *starter.Engine) error {
				triggers, err := engine.Triggers(command.Context())
				if err != nil {
					return err
				}
				return a.print(triggers, func(out *printer) {
					out.table("No run is waiting.", []string{"RUN", "STAGE", "KIND", "SINCE", "DEADLINE", "WAITING FOR"}, rowsOf(triggers, triggerRow))
				})
			})
		},
	}
}

func triggerRow(trigger starter.Trigger) []string {
	if trigger.Fired {
		trigger.WaitingFor += " (it has come)"
	}
	return []string{trigger.Run, trigger.Stage, trigger.Kind, localTime(trigger.Since), localTime(trigger.Deadline), trigger.WaitingFor}
}
