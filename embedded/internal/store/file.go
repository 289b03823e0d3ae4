package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// maxTurnsPerCommit bounds how long the first writer of a batch waits for later ones.
	maxTurnsPerCommit = 64
	// Longer statements are bulk inserts, whose text changes with the number of rows.
	maxCachedQueryBytes = 2048
)

var errClosed = errors.New("the database is closed")

// file is the one writing connection to a SQLite database. Callers take turns on it. Turns that
// queue up share a transaction and its sync, and none of them ends before that sync has.
type file struct {
	path   string
	logger *slog.Logger

	waiting atomic.Int32
	mu      sync.Mutex // held for the length of a turn
	conn    driver.Conn
	stmts   map[string]statement
	batch   *batch
	failing bool
}

// batch is an open SQLite transaction.
type batch struct {
	turns int
	done  chan struct{}
	err   error
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func dataSource(path, options string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String()
}

func openFile(path, options string, logger *slog.Logger) (*file, error) {
	// SQLite would open a read-only file and fail later, without naming the cause.
	probe, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := probe.Close(); err != nil {
		return nil, err
	}
	conn, err := (&sqlite.Driver{}).Open(dataSource(path, options))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	f := &file{path: path, logger: logger, conn: conn, stmts: map[string]statement{}}
	// The driver sorts the pragmas of a data source, and these must follow its locking mode.
	for _, pragma := range []string{"journal_mode=WAL", "synchronous=FULL", "temp_store=MEMORY"} {
		if _, err := f.exec("PRAGMA "+pragma, nil); err != nil {
			return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), f.close())
		}
	}
	return f, nil
}

func (f *file) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.conn == nil {
		return nil
	}
	f.commit()
	var errs []error
	for _, stmt := range f.stmts {
		errs = append(errs, stmt.Close())
	}
	errs = append(errs, f.conn.Close())
	f.conn, f.stmts = nil, nil
	return errors.Join(errs...)
}

func (f *file) takeTurn() {
	f.waiting.Add(1)
	f.mu.Lock()
	f.waiting.Add(-1)
}

// endTurn returns once all that the turn wrote, or could have read, is on disk.
func (f *file) endTurn() error {
	b := f.batch
	if b == nil {
		f.mu.Unlock()
		return nil
	}
	b.turns++
	if b.err != nil || f.waiting.Load() == 0 || b.turns >= maxTurnsPerCommit {
		f.commit()
	}
	f.mu.Unlock()
	<-b.done
	return b.err
}

// beginBatch opens a transaction, unless an earlier turn left one open.
func (f *file) beginBatch() error {
	if f.conn == nil {
		return errClosed
	}
	if f.batch != nil {
		return nil
	}
	f.batch = &batch{done: make(chan struct{})}
	_, err := f.exec("BEGIN IMMEDIATE", nil)
	return err
}

func (f *file) commit() {
	b := f.batch
	if b == nil {
		return
	}
	f.batch = nil
	if b.err == nil {
		_, b.err = f.exec("COMMIT", nil)
	}
	if b.err != nil {
		_, _ = f.exec("ROLLBACK", nil) // fails if SQLite has rolled back by itself
	}
	f.report(b.err)
	close(b.done)
}

// report tells the user once that writes fail, and once that they work again.
func (f *file) report(err error) {
	switch {
	case err != nil && !f.failing:
		f.logger.Error("cannot write to the data folder; runs wait until its disk has room and is writable", "file", f.path, "error", err)
	case err == nil && f.failing:
		f.logger.Info("the data folder takes writes again", "file", f.path)
	}
	f.failing = err != nil
}

func (f *file) exec(query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = f.use(query, func(stmt statement) error {
		result, err = stmt.ExecContext(context.Background(), args)
		return err
	})
	return result, err
}

// query reads the whole result, so that the turn can end before the caller scans it.
func (f *file) query(query string, args []driver.NamedValue) (*rows, error) {
	var result rows
	err := f.use(query, func(stmt statement) error {
		source, err := stmt.QueryContext(context.Background(), args)
		if err != nil {
			return err
		}
		result.columns = source.Columns()
		for {
			row := make([]driver.Value, len(result.columns))
			if err := source.Next(row); err == io.EOF {
				return source.Close()
			} else if err != nil {
				return errors.Join(err, source.Close())
			}
			result.values = append(result.values, row)
		}
	})
	return &result, err
}

// use calls run with the prepared form of query. Any error but a broken constraint fails the
// whole batch, because SQLite may have rolled it back.
func (f *file) use(query string, run func(statement) error) (err error) {
	if f.conn == nil {
		return errClosed
	}
	if b := f.batch; b != nil {
		if b.err != nil {
			return b.err
		}
		defer func() {
			if err != nil && errorCode(err)&0xff != sqlite3.SQLITE_CONSTRAINT {
				b.err = err
			}
		}()
	}
	stmt, ok := f.stmts[query]
	if !ok {
		// Row locks mean nothing to a single writer, and SQLite has no syntax for them.
		prepared, err := f.conn.(driver.ConnPrepareContext).PrepareContext(context.Background(),
			strings.TrimSuffix(strings.TrimSuffix(query, "FOR UPDATE"), "FOR SHARE"))
		if err != nil {
			return err
		}
		stmt = prepared.(statement)
		if len(query) > maxCachedQueryBytes {
			return errors.Join(run(stmt), stmt.Close())
		}
		f.stmts[query] = stmt
	}
	return run(stmt)
}

func errorCode(err error) int {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return sqliteErr.Code()
	}
	return sqlite3.SQLITE_OK
}

type rows struct {
	columns []string
	values  [][]driver.Value
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(dest []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	copy(dest, r.values[0])
	r.values = r.values[1:]
	return nil
}
