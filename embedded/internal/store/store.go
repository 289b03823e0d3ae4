// Package store keeps Temporal's state in two SQLite files: one for workflows and one for the
// list of runs, which Temporal calls visibility.
//
// Temporal's SQLite plugin accepts no driver but its own, which prepares every statement anew and
// syncs every transaction alone. Its PostgreSQL plugin accepts any, and SQLite understands its
// statements. So this package runs that plugin on a driver with a statement cache and group commit.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/iancoleman/strcase"
	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence"
)

const (
	// An exclusive lock spares SQLite its shared-memory index and several system calls a commit.
	stateOptions = "_pragma=locking_mode(EXCLUSIVE)&_time_integer_format=unix_micro&_inttotime=1"
	// Temporal's list queries hold times as text in this format.
	visibilityOptions = "_time_format=sqlite&_pragma=busy_timeout(10000)"
)

// Store is an open pair of database files.
type Store struct {
	state, visibility *file
}

// Open opens the databases in dir, an absolute path, and creates them if they are missing.
// The caller makes sure that no other process has them open.
func Open(dir string, logger *slog.Logger) (*Store, error) {
	stateSchema, visibilitySchema, err := schemas()
	if err != nil {
		return nil, fmt.Errorf("read Temporal's schema: %w", err)
	}
	state, err := openWithSchema(filepath.Join(dir, "state.db"), stateOptions, stateSchema, logger)
	if err != nil {
		return nil, err
	}
	visibility, err := openWithSchema(filepath.Join(dir, "visibility.db"), visibilityOptions, visibilitySchema, logger)
	if err != nil {
		return nil, errors.Join(err, state.close())
	}
	return &Store{state: state, visibility: visibility}, nil
}

// Close closes both files. Statements that come later fail.
func (s *Store) Close() error {
	return errors.Join(s.visibility.close(), s.state.close())
}

// ListBacklog returns the number of changes to runs that Temporal has yet to put in the list of
// runs, or to note as put there.
func (s *Store) ListBacklog(ctx context.Context) (int64, error) {
	var count int64
	err := s.state.inOneTurn(ctx, func(context.Context) error {
		result, err := s.state.query("SELECT count(*) FROM visibility_tasks", nil)
		if err == nil {
			count = result.values[0][0].(int64)
		}
		return err
	})
	return count, err
}

// Config returns the persistence settings that lead a Temporal server to this store.
func (s *Store) Config() config.Persistence {
	return config.Persistence{
		DefaultStore:     "state",
		VisibilityStore:  "visibility",
		NumHistoryShards: 1,
		DataStores: map[string]config.DataStore{
			"state":      {SQL: sqlConfig("state", s.state)},
			"visibility": {SQL: sqlConfig("visibility", s.visibility)},
		},
	}
}

func sqlConfig(name string, f *file) *config.SQL {
	return &config.SQL{
		PluginName:        pluginName,
		DatabaseName:      name,
		ConnectAttributes: map[string]string{pathAttribute: f.path},
		Connect:           func(*config.SQL) (*sqlx.DB, error) { return withColumnNames(sql.OpenDB(f)), nil },
	}
}

func withColumnNames(pool *sql.DB) *sqlx.DB {
	db := sqlx.NewDb(pool, "sqlite3")
	db.MapperFunc(strcase.ToSnake)
	return db
}

// JoinWrites makes each change to a workflow cost one sync. Left alone, Temporal commits the new
// events first and the new state after them.
func (s *Store) JoinWrites(factory persistence.DataStoreFactory) persistence.DataStoreFactory {
	return joiningFactory{factory, s.state}
}

type joiningFactory struct {
	persistence.DataStoreFactory
	file *file
}

func (f joiningFactory) NewExecutionStore() (persistence.ExecutionStore, error) {
	executions, err := f.DataStoreFactory.NewExecutionStore()
	return joiningStore{executions, f.file}, err
}

type joiningStore struct {
	persistence.ExecutionStore
	file *file
}

func (s joiningStore) CreateWorkflowExecution(
	ctx context.Context, request *persistence.InternalCreateWorkflowExecutionRequest,
) (response *persistence.InternalCreateWorkflowExecutionResponse, err error) {
	err = s.file.inOneTurn(ctx, func(ctx context.Context) error {
		response, err = s.ExecutionStore.CreateWorkflowExecution(ctx, request)
		return err
	})
	return response, err
}

func (s joiningStore) UpdateWorkflowExecution(ctx context.Context, request *persistence.InternalUpdateWorkflowExecutionRequest) error {
	return s.file.inOneTurn(ctx, func(ctx context.Context) error {
		return s.ExecutionStore.UpdateWorkflowExecution(ctx, request)
	})
}
