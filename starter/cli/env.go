package cli

import (
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/starter"
)

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that connect the temporal CLI to this project",
		Example: `  (eval "$(` + a.Name + ` env)"; temporal workflow list)`,
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withEngine(command.Context(), func(s *session, _ *starter.Engine) error { return s.env() })
		},
	}
}

func (s *session) env() error {
	// A cluster's credentials are already where the temporal CLI looks for them.
	variables := map[string]string{"TEMPORAL_ADDRESS": s.temporal.HostPort, "TEMPORAL_NAMESPACE": s.temporal.Namespace}
	if s.server != nil {
		for _, pair := range s.server.Env() {
			name, value, _ := strings.Cut(pair, "=")
			variables[name] = value
		}
		if s.server.Hosting() {
			s.note("No server is running, and the next may take another port. Start one with: %s", s.commandLine("up"))
		}
	}
	return s.print(variables, func(out *printer) {
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			out.line("export %s=%s", name, shellescape.Quote(variables[name]))
		}
	})
}
