package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sluiceflow/sluice/flowfile"
)

//go:embed template/sluice.yaml
var starterProject string

// The starter project names these two.
const (
	schemaFile  = "sluice.schema.json"
	inboxFolder = "in"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FOLDER]",
		Short: "Write a working starter project",
		Args:  arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			path, enter := a.projectFile(), ""
			if len(args) == 1 {
				if a.file != "" {
					return usage("give a folder or -f, not both")
				}
				path, enter = filepath.Join(args[0], defaultFile), shellescape.QuoteCommand([]string{"cd", args[0]})+"\n"
			}
			written, err := a.writeStarter(path)
			if err != nil {
				return fmt.Errorf("write the starter project: %w", err)
			}
			return a.print(map[string][]string{"files": written}, func(out *printer) {
				out.line("Wrote %s", strings.Join(written, " and "))
				out.field("Try", enter+a.commandLine("run", "hello")+"\n"+a.commandLine("run", "hello", "--param", "fail=true"))
			})
		},
	}
}

func (a *app) writeStarter(path string) (written []string, err error) {
	schema, err := flowfile.Schema()
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	project := strings.NewReplacer("sluice run", a.Name+" run", "sluice up", a.Name+" up").Replace(starterProject)
	if err := writeNew(path, []byte(project)); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and is left as it is", path)
	} else if err != nil {
		return nil, err
	}
	written = []string{path}
	if err := writeNew(filepath.Join(folder, schemaFile), schema); err == nil {
		written = append(written, filepath.Join(folder, schemaFile))
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return written, os.MkdirAll(filepath.Join(folder, inboxFolder), 0o755)
}

func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
