package testcli

import (
	"flag"
	"os"
	"testing"
)

// Main runs a package's tests, more of them at once than there are cores, since they mostly wait.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the flag exists, and the command line still overrides it
	os.Exit(m.Run())
}
