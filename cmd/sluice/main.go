// Command sluice runs multi-stage jobs that must finish or be undone.
package main

import (
	"os"
	_ "time/tzdata" // schedules and waits name time zones, which a bare container lacks

	"github.com/sluiceflow/sluice/starter/cli"
)

// version is set by release builds, with -ldflags "-X main.version=v1.2.3".
var version string

func main() { os.Exit(cli.Main(cli.Options{Version: version})) }
