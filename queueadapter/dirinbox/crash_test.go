package dirinbox

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/storetest"
)

const childVariable = "DIRINBOX_TEST_CHILD"

// child is a watcher in a process of its own. Its sink writes a file for each id to Ledger.
type child struct {
	Config        Config
	Store, Ledger string
	User          int
}

func runChild(job string) {
	var c child
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	must(json.Unmarshal([]byte(job), &c))
	if c.User != 0 {
		must(syscall.Setuid(c.User))
	}
	files, err := store.OpenDir(c.Store)
	must(err)
	source, err := New(c.Config)
	must(err)
	must(source.Watch(context.Background(), queueadapter.NewIntake(queueadapter.Inbox{}, files, func(_ context.Context, batch []flow.Delivery) error {
		for _, file := range batch {
			must(os.WriteFile(filepath.Join(c.Ledger, file.ID), nil, 0o600))
		}
		return nil
	}, nil)))
}

func (c child) start(t *testing.T, log *os.File) (kill func()) {
	job, err := json.Marshal(c)
	require.NoError(t, err)
	command := exec.Command(os.Args[0])
	command.Env, command.Stderr = append(os.Environ(), childVariable+"="+string(job)), log
	require.NoError(t, command.Start())
	kill = func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	t.Cleanup(kill)
	return kill
}

func (c child) delivered(t *testing.T) map[string]bool {
	entries, err := os.ReadDir(c.Ledger)
	require.NoError(t, err)
	ids := map[string]bool{}
	for _, entry := range entries {
		ids[entry.Name()] = true
	}
	return ids
}

func TestKillsLoseAndDoubleNothing(t *testing.T) {
	nearAndFar(t, func(t *testing.T, dir string) {
		b := newInbox(t, Config{Dir: dir, Ready: ReadyMarker})
		c := child{Config: b.config, Store: t.TempDir(), Ledger: t.TempDir()}
		var err error
		b.Store, err = store.OpenDir(c.Store)
		require.NoError(t, err)
		random, sent := rand.New(rand.NewPCG(1, 2)), map[string]string{}
		interrupted := false
		for range 25 {
			for range 30 {
				name := fmt.Sprint("file", len(sent))
				sent[name] = strings.Repeat(name, random.IntN(2000))
				b.send(name, sent[name])
				b.send(name+".done", "")
			}
			before := len(b.left())
			killFirst, killSecond := c.start(t, os.Stderr), c.start(t, os.Stderr)
			for deadline := time.Now().Add(time.Minute); len(b.left()) >= before; {
				require.True(t, time.Now().Before(deadline), "the watchers took nothing")
			}
			time.Sleep(time.Duration(random.IntN(1<<random.IntN(15))) * time.Microsecond)
			killFirst()
			killSecond()
			waiting := slices.DeleteFunc(b.left(), func(name string) bool { return strings.HasSuffix(name, ".done") })
			interrupted = interrupted || len(waiting)+len(c.delivered(t)) < len(sent)
		}
		assert.True(t, interrupted, "no kill came between a move and its delivery")
		b.Recover(b.source())

		ids, stored := c.delivered(t), map[string]string{}
		for _, file := range b.Accepted() {
			ids[file.ID] = true
		}
		for _, file := range storetest.Files(t, b.Store) {
			assert.True(t, ids[file.ID], "%s was never delivered", file.Name)
			stored[file.Name] = b.Content(file)
		}
		assert.Equal(t, len(sent), len(ids))
		assert.True(t, assert.ObjectsAreEqual(sent, stored), "the store does not hold what was sent")
		assert.Empty(t, b.left())
	})
}
