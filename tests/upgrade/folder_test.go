package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

const savedFolder = "testdata/folder.zip"

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func send(p *testcli.Project, names ...string) {
	for _, name := range names {
		p.Write("in/"+name+".csv", name+"\n")
	}
}

func fates(p *testcli.Project) (fates []string) {
	for _, file := range p.Files() {
		fates = append(fates, fmt.Sprint(file.Name, " ", file.State, " ", file.Reason))
	}
	return fates
}

func fileNamed(p *testcli.Project, name string) flow.Record {
	return testcli.JSON[[]flow.Record](p, 0, "files", "--name", name)[0]
}

// busyProject returns a stopped project with one run at a wait, one cut off in a stage, and files in each queue.
func busyProject(t *testing.T) *testcli.Project {
	p := testcli.New(t, readFile(t, "testdata/saved.yaml"))
	send(p, "orders_done", "rates_done", "orders_bad", "rates_bad", "stray")
	up := p.Up("--grace", "1ms")
	p.AwaitRuns(2)
	send(p, "orders_open", "rates_early")
	testcli.Await(t, "the files' records", func() bool { return len(p.Files()) == 7 && len(p.Runs()) == 3 })
	p.AwaitStage(fileNamed(p, "orders_open.csv").Run, "rates", flow.Waiting)
	p.Run(0, "run", "cut_off", "--id", "cut", "--detach")
	testcli.Await(t, "the stage that hangs", func() bool { return p.Read("keys") != "" })
	up.Stop()
	require.NoError(t, os.Remove(p.Path("ledger")))
	return p
}

// finish takes what busyProject left to its end.
func finish(t *testing.T, p *testcli.Project) {
	require.ElementsMatch(t, []string{
		"orders_done.csv consumed ", "rates_done.csv consumed ", "orders_open.csv consumed ", "rates_early.csv waiting ",
		"orders_bad.csv error failed", "rates_bad.csv error failed", "stray.csv error unexpected",
	}, fates(p))
	for _, file := range p.Files() {
		require.Equal(t, file.Name[:len(file.Name)-len(".csv")]+"\n", readFile(t, file.Path))
		require.Contains(t, file.Path, p.Dir)
	}
	require.Equal(t, flow.Success, p.Status(fileNamed(p, "orders_done.csv").Run).Status)

	p.Write("mended", "")
	send(p, "rates_open", "orders_early", "orders_done")
	p.Up()
	p.Run(0, "retry", fileNamed(p, "orders_bad.csv").Run)
	p.Run(4, "run", "cut_off", "--id", "cut")
	require.Len(t, p.AwaitRuns(5), 5)
	testcli.Await(t, "the files' records", func() bool { return len(p.Files()) == 10 })

	require.ElementsMatch(t, []string{
		"publish batch-open: orders_open rates_open", "undo first",
		"import early", "publish batch-early: orders_early rates_early",
		"import bad", "publish batch-bad: orders_bad rates_bad",
	}, p.Lines("ledger"))
	keys := p.Lines("keys")
	require.Equal(t, []string{keys[0], keys[0]}, keys)
	require.Len(t, testcli.JSON[[]flow.Record](p, 0, "files", "--state", "consumed"), 8)
	require.Subset(t, fates(p), []string{"orders_done.csv error duplicate", "stray.csv error unexpected"})
}

func recordFolder(t *testing.T) {
	p := busyProject(t)
	// The next start makes these again.
	for _, name := range []string{"key.pem", "address.json"} {
		require.NoError(t, os.RemoveAll(p.Path(".sluice", "server", name)))
	}
	for _, private := range []string{p.Dir, "PRIVATE KEY"} {
		require.Empty(t, testcli.Containing(t, p.Dir, private))
	}
	writeArchive(t, savedFolder, os.DirFS(p.Dir))
}

func TestSavedFolderIsFinished(t *testing.T) {
	t.Parallel()
	if *recordFlag {
		recordFolder(t)
	}
	archive, dir := openArchive(t, savedFolder), t.TempDir()
	if saved := archive.File[0].Modified; time.Now().Before(saved) {
		t.Skipf("the clock is behind the folder's, %s, so its timers would not fire", saved)
	}
	require.NoError(t, os.CopyFS(dir, archive))
	finish(t, testcli.NewIn(t, dir, readFile(t, dir+"/sluice.yaml")))
}

func TestBackupAndRestoreAsDocumented(t *testing.T) {
	t.Parallel()
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/backup.md"), -1)
	require.Len(t, scripts, 2, "one to back up and one to restore")
	p := busyProject(t)
	elsewhere := t.TempDir()
	run := func(dir, script string) {
		shell := exec.Command("sh", "-ec", script)
		shell.Dir, shell.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + elsewhere}
		output, err := shell.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	run(p.Dir, scripts[0][1])
	require.NoError(t, os.RemoveAll(p.Dir))
	run(elsewhere, scripts[1][1])
	p.Dir = elsewhere + "/restored"
	finish(t, p)
}

func TestNewerFolderIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	p := testcli.New(t, readFile(t, "testdata/saved.yaml"))
	p.Write(".sluice/version", "1000\n")
	send(p, "orders_new")
	for _, args := range [][]string{{"up"}, {"run", "cut_off"}, {"list"}, {"files"}, {"sweep"}} {
		require.Regexp(t, `format version 1000 is newer .*; upgrade Sluice`, p.Run(1, args...).Stderr())
	}
	entries, err := os.ReadDir(p.Path(".sluice"))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.FileExists(t, p.Path("in/orders_new.csv"))
}
