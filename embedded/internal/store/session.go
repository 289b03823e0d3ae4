package store

import (
	"context"
	"database/sql/driver"
	"errors"

	"go.temporal.io/api/serviceerror"
	"modernc.org/sqlite"
)

// Connect makes a file a driver.Connector, whose connections all lead to the file's only one.
func (f *file) Connect(context.Context) (driver.Conn, error) { return &session{file: f}, nil }

// Driver completes driver.Connector.
func (f *file) Driver() driver.Driver { return &sqlite.Driver{} }

// turnKey marks a context whose statements run in a turn that has begun already.
type turnKey struct{}

// inOneTurn runs all the statements and transactions of work in one turn, and so with one sync.
func (f *file) inOneTurn(ctx context.Context, work func(context.Context) error) error {
	// Without cancellation database/sql never rolls back from another goroutine, outside the turn.
	ctx = context.WithValue(context.WithoutCancel(ctx), turnKey{}, f)
	f.takeTurn()
	err := work(ctx)
	if commitErr := f.endTurn(); commitErr != nil {
		return serviceerror.NewUnavailablef("write %s: %v", f.path, commitErr)
	}
	return err
}

// session is what database/sql takes for a connection. Its transactions are savepoints in a batch.
type session struct {
	file  *file
	endTx func() error // set during a transaction
}

// enter takes a turn unless the caller is in one, and returns the function that ends it.
func (s *session) enter(ctx context.Context) (leave func() error) {
	if s.endTx != nil || ctx.Value(turnKey{}) == s.file {
		return func() error { return nil }
	}
	s.file.takeTurn()
	return s.file.endTurn
}

func (s *session) write(query string, args []driver.NamedValue) (driver.Result, error) {
	if err := s.file.beginBatch(); err != nil {
		return nil, err
	}
	return s.file.exec(query, args)
}

func (s *session) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	leave := s.enter(ctx)
	result, err := s.write(query, args)
	if commitErr := leave(); commitErr != nil {
		return nil, commitErr
	}
	return result, err
}

func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	leave := s.enter(ctx)
	result, err := s.file.query(query, args)
	if commitErr := leave(); commitErr != nil {
		return nil, commitErr
	}
	return result, err
}

func (s *session) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	leave := s.enter(ctx)
	if _, err := s.write("SAVEPOINT tx", nil); err != nil {
		_ = leave() // reports the same error
		return nil, err
	}
	s.endTx = leave
	return s, nil
}

func (s *session) Commit() error {
	_, err := s.file.exec("RELEASE tx", nil)
	leave := s.endTx
	s.endTx = nil
	if commitErr := leave(); commitErr != nil {
		return commitErr
	}
	return err
}

func (s *session) Rollback() error {
	_, _ = s.file.exec("ROLLBACK TO tx", nil) // an error fails the batch, which Commit reports
	return s.Commit()
}

func (s *session) Begin() (driver.Tx, error) {
	return s.BeginTx(context.Background(), driver.TxOptions{})
}

func (s *session) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (s *session) Close() error                        { return nil }
