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

const (
	closeTime = "COALESCE(close_time, '9999-12-31 23:59:59+00:00')"
	// listOrder is the order in which Temporal lists runs.
	listOrder = closeTime + " DESC, start_time DESC, run_id"
)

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
	return state, append(visibility, visibilityIndexes()...), nil
}

// visibilityIndexes also writes the statistics of a typical project with 100,000 runs. Without
// them SQLite searches by task queue, which all runs share, when a better index is there.
func visibilityIndexes() []string {
	statistic := func(index, runsPerValue string) string {
		return fmt.Sprintf("INSERT INTO sqlite_stat1 VALUES ('executions_visibility', '%s', '100000 100000 %s')", index, runsPerValue)
	}
	statements := []string{"ANALYZE sqlite_schema", statistic("sqlite_autoindex_executions_visibility_1", "1")}
	add := func(name, columns, where, runsPerValue string) {
		statements = append(statements,
			fmt.Sprintf("CREATE INDEX by_%s ON executions_visibility (namespace_id, %s) %s", name, columns, where),
			statistic("by_"+name, runsPerValue))
	}
	add("time", listOrder, "", "1")
	for _, index := range []struct {
		column       string
		runsPerValue int
		optional     bool
	}{
		{"task_queue", 50000, false},
		{"status", 10000, false},
		{"workflow_type_name", 5000, false},
		{"workflow_id", 2, false},
		{"parent_workflow_id", 10, true},
		{"TemporalNamespaceDivision", 10, true},
		{"Keyword01", 1000, true},
		{"Keyword02", 1000, true},
		{"Keyword03", 1000, true},
	} {
		var where string
		if index.optional {
			where = "WHERE " + index.column + " IS NOT NULL"
		}
		add(index.column, index.column+", "+listOrder, where, fmt.Sprint(index.runsPerValue, 1))
	}
	return statements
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
