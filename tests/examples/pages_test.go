package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	newTerminal(t, t.TempDir()).follow(read(t, root, "docs/tutorial.md"))
}

func TestPagesOfProjects(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"expected-file", "nightly"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := copyExample(t, name)
			newTerminal(t, project).follow(read(t, project, "README.md"))
		})
	}
}

// withPrograms builds the packages, and has the page run their binaries in place of go run.
func withPrograms(t *testing.T, m *terminal, page string, packages ...string) string {
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin}, packages...)...)
	build.Dir = root
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, name := range packages {
		program := filepath.Base(name)
		require.NoError(t, os.Symlink(filepath.Join(bin, program), filepath.Join(m.bin, program)))
		page = strings.ReplaceAll(page, "$ go run "+name, "$ "+program)
	}
	return page
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	project := copyExample(t, "orders")
	m := newTerminal(t, filepath.Join(project, root))
	for _, ignore := range []string{".gitignore", "examples/orders/inbox/.gitignore"} {
		require.NoError(t, os.WriteFile(filepath.Join(m.dir, ignore), []byte(read(t, root, ignore)), 0o644))
	}
	m.enter("git init -q && git add . && echo staged", []string{"staged"})

	m.follow(withPrograms(t, m, read(t, project, "README.md"), "./examples/orders"))

	require.Equal(t, goodBatch(), written(t, project))
	m.await("orders", m.log, []string{"... status=SUCCESS", "-> ForEach: bill |> SUCCESS"})
	m.await("orders", m.log, []string{"... status=CANCELLED", "-> Stage: import |> CANCELLED"})
	require.Empty(t, m.run("git ls-files --modified --others --exclude-standard"), "the checkout must stay clean")

	// A retry leaves a run alone that has not closed yet.
	m.enter("sluice list -f examples/orders --status CANCELLED", []string{"RUN_ID load_orders CANCELLED ..."})
	m.enter(`printf 'airport\tAirport Shop\n' >> examples/orders/accounts.tsv`, nil)
	m.enter("sluice retry -f examples/orders RUN_ID", []string{"Status: SUCCESS"})
	m.enter("cat examples/orders/out/bad-*/invoice-airport.txt", []string{"Total 725.00"})
}

func TestGoExamples(t *testing.T) {
	t.Parallel()
	m := newTerminal(t, filepath.Join(copyExample(t, "go"), root))
	m.follow(withPrograms(t, m, read(t, root, "examples/go/README.md"), "./examples/go/service", "./examples/go/shopctl"))
}

func TestNightlyDeadlineOnARealServer(t *testing.T) {
	t.Parallel()
	project := copyExample(t, "nightly")
	hurried := strings.Replace(read(t, project, "sluice.yaml"), "timeout: 4h", "timeout: 3s", 1)
	require.NoError(t, os.WriteFile(filepath.Join(project, "sluice.yaml"), []byte(hurried), 0o644))
	m := newTerminal(t, project)
	m.enter("sluice up", []string{"ready ..."})
	m.enter("cp samples/sales_* inbox/", nil)
	m.enter("sluice files", []string{"... sales_2027-03-01.csv waiting ..."})
	m.enter("sluice run close_day --param date=2027-03-01", []string{"Status: CANCELLED"})
	m.enter("cat out/alerts.txt", []string{"2027-03-01 is not closed: ...refunds_2027-03-01.csv, ...stock_2027-03-01.csv"})
}
