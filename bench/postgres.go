package main

import (
	"context"
	"errors"

	"github.com/sluiceflow/sluice/internal/testservice/postgres"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
)

// runOnPostgres measures the overhead row with both sides on one stock Temporal server over PostgreSQL.
func runOnPostgres(ctx context.Context, o options, f referee) (err error) {
	database, err := postgres.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	server, err := temporalserver.Start(ctx, temporalserver.Config{Database: database})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	f.server = server.Address
	f.pace.note += " On PostgreSQL. The sides share the server, and what it does after a round is charged to neither."
	return runRows(ctx, o, f)
}
