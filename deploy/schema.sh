#!/bin/sh
# Creates Temporal's two databases, or brings them up to date. The SQL_* variables say where.
set -eu

prepare() {
    export SQL_DATABASE="$1"
    temporal-sql-tool create
    temporal-sql-tool setup-schema --version 0.0
    temporal-sql-tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

prepare temporal temporal
prepare temporal_visibility visibility
