package main

import (
	"errors"
	"fmt"
	"io/fs"

	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	_ "go.temporal.io/server/common/persistence/sql/sqlplugin/postgresql" // registers postgres12
	"go.temporal.io/server/common/resolver"
	"go.temporal.io/server/schema"
	versions "go.temporal.io/server/schema/postgresql/v12"
)

func createDatabases(stores config.Persistence, logger log.Logger) error {
	for _, database := range []struct{ store, folder, version string }{
		{stores.DefaultStore, "temporal", versions.Version},
		{stores.VisibilityStore, "visibility", versions.VisibilityVersion},
	} {
		settings := *stores.DataStores[database.store].SQL
		statements, err := fs.ReadFile(schema.Assets(), "postgresql/v12/"+database.folder+"/schema.sql")
		if err == nil {
			err = createDatabase(settings, string(statements), database.version, logger)
		}
		if err != nil {
			return fmt.Errorf("create the database %s: %w", settings.DatabaseName, err)
		}
	}
	return nil
}

func createDatabase(settings config.SQL, statements, version string, logger log.Logger) error {
	name := settings.DatabaseName
	in := func(database string, use func(sqlplugin.AdminDB) error) error {
		settings.DatabaseName = database
		db, err := sql.NewSQLAdminDB(sqlplugin.DbKindUnknown, &settings, resolver.NewNoopResolver(), logger, metrics.NoopMetricsHandler)
		if err != nil {
			return err
		}
		return errors.Join(use(db), db.Close())
	}
	if err := in("postgres", func(db sqlplugin.AdminDB) error { return db.CreateDatabase(name) }); err != nil {
		return err
	}
	return in(name, func(db sqlplugin.AdminDB) error {
		return errors.Join(db.Exec(statements), db.CreateSchemaVersionTables(), db.UpdateSchemaVersion(name, version, version))
	})
}
