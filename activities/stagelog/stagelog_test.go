package stagelog_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/activities/stagelog"
	"github.com/sluiceflow/sluice/store"
)

func write(t *testing.T, files store.Store, run string, started time.Time, pieces ...string) {
	log := stagelog.NewWriter(files, run, stagelog.Attempt{Stage: "a", Started: started})
	for _, piece := range pieces {
		_, err := log.Write([]byte(piece))
		require.NoError(t, err)
	}
	require.NoError(t, log.Close())
}

func read(t *testing.T, files store.Store, run string) (logs []*stagelog.Log) {
	keys, err := stagelog.List(t.Context(), files, run)
	require.NoError(t, err)
	for _, key := range keys {
		log, err := stagelog.Read(t.Context(), files, key)
		require.NoError(t, err)
		logs = append(logs, log)
	}
	return logs
}

func TestALongLogKeepsItsStartAndItsEnd(t *testing.T) {
	files, err := store.OpenDir(t.TempDir())
	require.NoError(t, err)
	head, tail := strings.Repeat("h", stagelog.MaxHead), strings.Repeat("t", stagelog.MaxTail)
	write(t, files, "run", time.Now(), head, strings.Repeat("m", 5_000_000), tail)
	log := read(t, files, "run")[0]
	assert.True(t, bytes.Equal([]byte(head+"\n[... 5000000 bytes left out ...]\n"+tail), log.From(0)))
	assert.True(t, bytes.Equal([]byte("\n[... 4999990 bytes left out ...]\n"+tail), log.From(stagelog.MaxHead+10)))
	assert.Equal(t, "ttt", string(log.From(log.Size-3)))
}

func TestOnlyOldLogsArePrunedAndSilenceIsNotStored(t *testing.T) {
	files, err := store.OpenDir(t.TempDir())
	require.NoError(t, err)
	write(t, files, "../run", time.Now().Add(-48*time.Hour), "old")
	write(t, files, "../run", time.Now(), "new\xff\n")
	write(t, files, "../run", time.Now())
	require.Len(t, read(t, files, "../run"), 2)
	require.NoError(t, stagelog.Prune(t.Context(), files, time.Now().Add(-time.Hour)))
	logs := read(t, files, "../run")
	require.Len(t, logs, 1)
	assert.Equal(t, "new\xff\n", string(logs[0].From(0)))
}
