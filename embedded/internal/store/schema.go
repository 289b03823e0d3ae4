package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteschema "go.temporal.io/server/schema/sqlite"
)

// listOrder is the order in which Temporal lists runs.
const listOrder = "COALESCE(close_time, '9999-12-31 23:59:59+00:00') DESC, start_time DESC, run_id"

// schemas returns Temporal's SQLite tables. Of its sixty or so visibility indexes, each of which
// costs every run several writes, only those that Sluice and the Web UI search by are made.
func schemas() (state, visibility []string, err error) {
	var stock statementRecorder
	if err := sqliteschema.SetupSchemaOnDB(&stock); err != nil {
		return nil, nil, err
	}
	for _, statement := range stock.statements {
		switch {
		case !strings.Contains(statement, "executions_visibility"):
			state = append(state, statement)
		case strings.HasPrefix(statement, "CREATE TABLE"):
			visibility = append(visibility, statement)
		}
	}
	index := func(name, columns, where string) {
		visibility = append(visibility, fmt.Sprintf("CREATE INDEX by_%s ON executions_visibility (namespace_id, %s) %s", name, columns, where))
	}
	index("time", listOrder, "")
	for _, column := range []string{"workflow_id", "workflow_type_name", "status", "task_queue"} {
		index(column, column+", "+listOrder, "")
	}
	for _, column := range []string{"parent_workflow_id", "TemporalNamespaceDivision", "Keyword01", "Keyword02", "Keyword03"} {
		index(column, column+", "+listOrder, "WHERE "+column+" IS NOT NULL")
	}
	return state, visibility, nil
}

// statementRecorder takes the place of a database to learn the statements of Temporal's schema.
type statementRecorder struct {
	sqlplugin.AdminDB
	statements []string
}

func (r *statementRecorder) Exec(statement string, _ ...any) error {
	r.statements = append(r.statements, statement)
	return nil
}

// openWithSchema opens a file and, if it is empty, creates all of the schema in one transaction.
func openWithSchema(path, options string, schema []string, logger *slog.Logger) (*file, error) {
	f, err := openFile(path, options, logger)
	if err != nil {
		return nil, err
	}
	err = f.inOneTurn(context.Background(), func(context.Context) error {
		tables, err := f.query("SELECT 1 FROM sqlite_schema LIMIT 1", nil)
		if err != nil || len(tables.values) > 0 {
			return err
		}
		if err := f.beginBatch(); err != nil {
			return err
		}
		_, err = f.exec(strings.Join(schema, ";\n"), nil)
		return err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up %s: %w", path, err), f.close())
	}
	return f, nil
}
