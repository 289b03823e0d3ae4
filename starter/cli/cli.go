// Package cli is the sluice command. A Go program can offer it as its own, with
// its own flows and stages, with or without a project file:
//
//	func main() { os.Exit(cli.Main(cli.Options{Name: "orders", Flows: flows})) }
//
// It links the embedded Temporal server and the S3 and NATS clients.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/converter"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/internal/text"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/starter/cli/internal/view"
	"github.com/sluiceflow/sluice/workflows"
)

// Options says what a program adds to the CLI. The zero value gives the stock sluice command.
type Options struct {
	// Name is the command's name, "sluice" by default. It also names the project while there is no project file.
	Name string
	// Version is what the version command prints. The default is the main module's version.
	Version string
	// Flows are served beside those of the project file, which is then optional.
	Flows []*flow.Node
	// Stages are Go stages that the project file can name with use.
	Stages []*flow.Node
	// Kinds, Codecs, Inboxes and Tune are those of a worker.Config.
	Kinds   map[string]workflows.Kind
	Codecs  []converter.PayloadCodec
	Inboxes []queueadapter.Inbox
	Tune    func(*sdkworker.Options)
}

// Streams are a command's standard streams. Results go to Out, and progress and logs to Err.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the command that the process's arguments name, and returns its exit code.
func Main(options Options) int {
	// A run that waits costs about 100 kB while it is cached, and only a short replay when it is not.
	// The setting is the whole process's, so it is not one for a library to make.
	sdkworker.SetStickyWorkflowCacheSize(1_500)
	return Run(context.Background(), options, os.Args[1:], Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// Run is like [Main] with the given arguments, without the program's name, and streams.
// It handles the process's signals while it runs. The end of ctx acts like SIGTERM.
func Run(ctx context.Context, options Options, args []string, streams Streams) int {
	options.Name = cmp.Or(options.Name, "sluice")
	a := &app{Options: options, caller: ctx, in: streams.In, out: streams.Out, screen: view.NewScreen(streams.Err)}
	a.brokenPipes = make(chan os.Signal, 1)
	defer signal.Stop(a.brokenPipes)
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	// A second signal then ends the process, unless the command listens for it.
	context.AfterFunc(ctx, stop)

	root := a.root()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usage("%w\nSee: %s --help", err, command.CommandPath())
	} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	return a.exitCode(err)
}

// app is one call of the command.
type app struct {
	Options
	// caller ends only when the program says so, and not on a signal.
	caller context.Context
	in     io.Reader
	out    io.Writer
	screen *view.Screen
	logger *slog.Logger
	// brokenPipes takes SIGPIPE from the call of listen until the last message has been written.
	brokenPipes chan os.Signal

	file, dataDir string
	json, verbose bool
	// parsed is false while an error can only be one in the command line.
	parsed bool
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           a.Name,
		Short:         "Run multi-stage jobs that finish or are undone",
		Version:       a.version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(*cobra.Command, []string) {
			level := slog.LevelInfo
			if a.verbose {
				level = slog.LevelDebug
			}
			a.parsed, a.logger = true, view.NewLogger(a.screen, level)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", "", "the project `FILE` (default "+defaultFile+")")
	flags.StringVar(&a.dataDir, "data-dir", "", "the `FOLDER` that holds the state (default "+defaultDataDir+" beside the project file)")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.BoolVar(&a.verbose, "verbose", false, "write a debug log to stderr")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Write a project:", a.initCommand(), a.validateCommand(), a.graphCommand(), a.schemaCommand())
	group("Run it:", a.runCommand(), a.upCommand(), a.sendCommand())
	group("Look at it:", a.statusCommand(), a.listCommand(), a.logsCommand(), a.filesCommand(), a.triggersCommand())
	group("Repair it:", a.retryCommand(), a.cancelCommand(), a.sweepCommand())
	root.AddCommand(a.envCommand(), a.versionCommand())
	return root
}

// The exit codes.
const (
	exitDone = iota
	exitTrouble
	exitUsage
	exitFailed
	exitCancelled
	exitCancellationFailed
)

// exitError carries an exit code. With no cause, all has been said already.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }

func usage(format string, args ...any) error {
	return &exitError{code: exitUsage, cause: fmt.Errorf(format, args...)}
}

func (a *app) exitCode(err error) int {
	if err == nil {
		return exitDone
	}
	if problems, invalid := errors.AsType[flowfile.Problems](err); invalid {
		a.note("%s", problems.Error())
		return exitUsage
	}
	exit, known := errors.AsType[*exitError](err)
	if !known {
		exit = &exitError{code: exitTrouble, cause: err}
	}
	if exit.cause != nil {
		a.note("%s: %s", a.Name, exit.cause)
	}
	return exit.code
}

// note tells the user something that is not a result.
func (a *app) note(format string, args ...any) {
	_, _ = io.WriteString(a.screen, text.Block(fmt.Sprintf(format, args...))+"\n")
}

// arguments checks the number of a command's arguments, and shows its form if that is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", command.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s", args[most], command.UseLine())
		}
		return nil
	}
}
