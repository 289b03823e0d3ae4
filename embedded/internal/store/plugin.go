package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	temporalsql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/postgresql"
	temporalsqlite "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	pluginName    = "sluice-sqlite"
	pathAttribute = "path"
)

func init() {
	converter, err := temporalsql.GetPluginVisibilityQueryConverter(temporalsqlite.PluginName)
	if err != nil {
		panic(err) // importing the package registers it
	}
	temporalsql.RegisterPlugin(pluginName, plugin{queryConverter{converter}})
}

type plugin struct {
	converter queryConverter
}

func (p plugin) GetVisibilityQueryConverter() sqlplugin.VisibilityQueryConverter { return p.converter }

func (plugin) CreateDB(
	kind sqlplugin.DbKind, cfg *config.SQL, r resolver.ServiceResolver, logger log.Logger, handler metrics.Handler,
) (sqlplugin.GenericDB, error) {
	open := func(connect func(*config.SQL) (*sqlx.DB, error)) (database, error) {
		db, err := temporalsql.NewSQLDB(kind, &config.SQL{
			PluginName: postgresql.PluginName, DatabaseName: cfg.DatabaseName, Connect: connect,
		}, r, logger, handler)
		if err != nil {
			return database{}, err
		}
		return database{db.(postgresDB)}, nil
	}
	writer, err := open(cfg.Connect)
	if err != nil || kind != sqlplugin.DbKindVisibility {
		return writer, err
	}
	reader, err := open(func(*config.SQL) (*sqlx.DB, error) {
		pool, err := sql.Open("sqlite", dataSource(cfg.ConnectAttributes[pathAttribute], visibilityOptions+"&mode=ro"))
		return withColumnNames(pool), err
	})
	return visibilityDatabase{reader, writer}, err
}

type postgresDB interface {
	sqlplugin.DB
	sqlplugin.AdminDB
}

type database struct{ postgresDB }

func (database) PluginName() string { return pluginName }

// VerifyVersion has nothing to check: the version of the data folder covers the schema.
func (database) VerifyVersion() error { return nil }

func (database) IsDupEntryError(err error) bool {
	code := errorCode(err)
	return code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY || code == sqlite3.SQLITE_CONSTRAINT_UNIQUE
}

// visibilityDatabase reads on connections of its own, so that a slow search holds up no write.
type visibilityDatabase struct {
	database
	writer database
}

func (d visibilityDatabase) InsertIntoVisibility(ctx context.Context, row *sqlplugin.VisibilityRow) (sql.Result, error) {
	return d.writer.InsertIntoVisibility(ctx, row)
}

func (d visibilityDatabase) ReplaceIntoVisibility(ctx context.Context, row *sqlplugin.VisibilityRow) (sql.Result, error) {
	return d.writer.ReplaceIntoVisibility(ctx, row)
}

func (d visibilityDatabase) DeleteFromVisibility(ctx context.Context, filter sqlplugin.VisibilityDeleteFilter) (sql.Result, error) {
	return d.writer.DeleteFromVisibility(ctx, filter)
}

func (d visibilityDatabase) Close() error { return errors.Join(d.database.Close(), d.writer.Close()) }
