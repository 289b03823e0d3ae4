package store

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/stretchr/testify/suite"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/serialization"
	temporalsql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/tests"
	"go.temporal.io/server/common/resolver"
	"golang.org/x/sync/errgroup"
)

func openStore(t *testing.T) *Store {
	t.Helper()
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// These suites are how Temporal checks its own stores. They show that each statement meant for
// PostgreSQL does the same on SQLite.
func TestTemporalPersistenceSuites(t *testing.T) {
	s, logger, serializer := openStore(t), log.NewNoopLogger(), serialization.NewSerializer()
	factory := s.JoinWrites(temporalsql.NewFactory(
		*s.Config().DataStores["state"].SQL, resolver.NewNoopResolver(), "test", logger, metrics.NoopMetricsHandler, serializer))
	defer factory.Close()
	shards, err := factory.NewShardStore()
	require.NoError(t, err)
	executions, err := factory.NewExecutionStore()
	require.NoError(t, err)
	tasks, err := factory.NewTaskStore()
	require.NoError(t, err)
	fairTasks, err := factory.NewFairTaskStore()
	require.NoError(t, err)

	run := func(name string, newSuite func(*testing.T) suite.TestingSuite) {
		t.Run(name, func(t *testing.T) { suite.Run(t, newSuite(t)) })
	}
	run("state", func(t *testing.T) suite.TestingSuite {
		return tests.NewExecutionMutableStateSuite(t, shards, executions, serializer, logger)
	})
	run("history tasks", func(t *testing.T) suite.TestingSuite {
		return tests.NewExecutionMutableStateTaskSuite(t, shards, executions, serializer, logger)
	})
	run("events", func(t *testing.T) suite.TestingSuite { return tests.NewHistoryEventsSuite(t, executions, logger) })
	run("task queues", func(t *testing.T) suite.TestingSuite { return tests.NewTaskQueueSuite(t, tasks, logger) })
	run("tasks", func(t *testing.T) suite.TestingSuite { return tests.NewTaskQueueTaskSuite(t, tasks, logger) })
	run("fair tasks", func(t *testing.T) suite.TestingSuite { return tests.NewTaskQueueFairTaskSuite(t, fairTasks, logger) })
	run("user data", func(t *testing.T) suite.TestingSuite { return tests.NewTaskQueueUserDataSuite(t, tasks, logger) })
}

func TestBothFilesSyncEveryCommit(t *testing.T) {
	s := openStore(t)
	for _, f := range []*file{s.state, s.visibility} {
		for pragma, want := range map[string]any{"journal_mode": "wal", "synchronous": 2} {
			result, err := f.query("PRAGMA "+pragma, nil)
			require.NoError(t, err)
			require.EqualValues(t, want, result.values[0][0], "%s of %s", pragma, f.path)
		}
	}
}

// openNumbers returns a pool on a file with one table, and a second view of what it has committed.
func openNumbers(t *testing.T) (f *file, pool, committed *sql.DB) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "numbers.db")
	f, err := openWithSchema(path, visibilityOptions, []string{"CREATE TABLE numbers (n INT PRIMARY KEY, padding BLOB)"}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	committed, err = sql.Open("sqlite", dataSource(path, visibilityOptions))
	require.NoError(t, err)
	pool = sql.OpenDB(f)
	t.Cleanup(func() {
		require.NoError(t, pool.Close())
		require.NoError(t, committed.Close())
		require.NoError(t, f.close())
	})
	return f, pool, committed
}

func count(t *testing.T, db *sql.DB, where string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRow("SELECT count(*) FROM numbers WHERE "+where).Scan(&n))
	return n
}

func TestTransactionsThatShareACommitStayApart(t *testing.T) {
	_, pool, committed := openNumbers(t)
	var writers errgroup.Group
	for n := range 200 {
		writers.Go(func() error {
			tx, err := pool.Begin()
			if err != nil {
				return err
			}
			if _, err := tx.Exec("INSERT INTO numbers (n) VALUES (?)", n); err != nil {
				return err
			}
			if n%2 == 1 {
				return tx.Rollback()
			}
			if err := tx.Commit(); err != nil {
				return err
			}
			return committed.QueryRow("SELECT n FROM numbers WHERE n = ?", n).Scan(new(int))
		})
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, 100, count(t, committed, "n % 2 = 0"))
	require.Zero(t, count(t, committed, "n % 2 = 1"))
}

func TestFullFileFailsTheWholeTurnAndIsNoDuplicate(t *testing.T) {
	f, pool, committed := openNumbers(t)
	_, err := f.exec("PRAGMA max_page_count = 10", nil)
	require.NoError(t, err)

	err = f.inOneTurn(t.Context(), func(ctx context.Context) error {
		_, err := pool.ExecContext(ctx, "INSERT INTO numbers (n) VALUES (1)")
		require.NoError(t, err)
		_, err = pool.ExecContext(ctx, "INSERT INTO numbers VALUES (2, zeroblob(1000000))")
		require.Error(t, err)
		require.False(t, database{}.IsDupEntryError(err))
		return nil
	})
	require.ErrorContains(t, err, "full")
	require.Zero(t, count(t, committed, "true"))

	_, err = pool.Exec("INSERT INTO numbers (n) VALUES (1)")
	require.NoError(t, err)
	_, err = pool.Exec("INSERT INTO numbers (n) VALUES (1)")
	require.True(t, database{}.IsDupEntryError(err))
	require.Equal(t, 1, count(t, committed, "true"))
}

func TestListsUseTheBestIndex(t *testing.T) {
	db, err := sql.Open("sqlite", dataSource(openStore(t).visibility.path, visibilityOptions))
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	for column, index := range map[string]string{
		"task_queue = 'q' AND workflow_id = 'w'":              "by_workflow_id",
		"task_queue = 'q' AND status = 1":                     "by_status",
		"task_queue = 'q' AND workflow_type_name = 'w'":       "by_workflow_type_name",
		"task_queue = 'q' AND status = 2 AND Keyword01 = 'k'": "by_Keyword01",
		"task_queue = 'q'":                                    "by_task_queue",
		"workflow_type_name = 'w'":                            "by_workflow_type_name",
		"true":                                                "by_time",
		"status = 1":                                          "by_status",
		"Keyword01 = 'k'":                                     "by_Keyword01",
		"start_time > '2020'":                                 "by_time",
	} {
		var step string
		require.NoError(t, db.QueryRow("EXPLAIN QUERY PLAN SELECT * FROM executions_visibility "+
			"WHERE namespace_id = 'n' AND TemporalNamespaceDivision IS NULL AND "+column+" ORDER BY "+listOrder+" LIMIT 100").
			Scan(new(int), new(int), new(int), &step))
		require.Contains(t, step, index, column)
	}
}
