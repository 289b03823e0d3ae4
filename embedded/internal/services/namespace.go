package services

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/api/serviceerror"
	persistencespb "go.temporal.io/server/api/persistence/v1"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/resolver"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// keywordColumns is the number of columns that Temporal's schema has for keyword attributes.
const keywordColumns = 10

// provideNamespaces writes the namespaces before the services start. Through the API, a change
// would take seconds to reach their caches.
func provideNamespaces(ctx context.Context, cfg Config, logger log.Logger) error {
	stores := cfg.Store.Config()
	serializer := serialization.NewSerializer()
	factory := sql.NewFactory(*stores.DataStores[stores.DefaultStore].SQL, resolver.NewNoopResolver(), clusterName, logger, metrics.NoopMetricsHandler, serializer)
	defer factory.Close()
	metadataStore, err := factory.NewMetadataStore()
	if err != nil {
		return err
	}
	namespaces := persistence.NewMetadataManagerImpl(metadataStore, serializer, logger, clusterName)
	if err := namespaces.InitializeSystemNamespaces(ctx, clusterName); err != nil {
		return err
	}

	fresh, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, nil)
	if err != nil {
		return err
	}
	_, err = namespaces.CreateNamespace(ctx, &persistence.CreateNamespaceRequest{Namespace: fresh.Detail})
	if _, exists := errors.AsType[*serviceerror.NamespaceAlreadyExists](err); err != nil && !exists {
		return err
	}
	stored, err := namespaces.GetNamespace(ctx, &persistence.GetNamespaceRequest{Name: Namespace})
	if err != nil {
		return err
	}
	wanted := proto.CloneOf(stored.Namespace)
	wanted.Config.Retention = durationpb.New(cfg.Retention)
	if err := addKeywords(wanted.Config, cfg.SearchAttributes); err != nil || proto.Equal(wanted, stored.Namespace) {
		return err
	}
	metadata, err := namespaces.GetMetadata(ctx)
	if err != nil {
		return err
	}
	return namespaces.UpdateNamespace(ctx, &persistence.UpdateNamespaceRequest{Namespace: wanted, NotificationVersion: metadata.NotificationVersion})
}

// addKeywords gives each new name the first free column. The first columns have indexes.
func addKeywords(cfg *persistencespb.NamespaceConfig, names []string) error {
	if cfg.CustomSearchAttributeAliases == nil {
		cfg.CustomSearchAttributeAliases = map[string]string{}
	}
	aliases := cfg.CustomSearchAttributeAliases
	for _, name := range names {
		for n := 1; !slices.Contains(slices.Collect(maps.Values(aliases)), name); n++ {
			if n > keywordColumns {
				return fmt.Errorf("add search attribute %q: all %d keyword attributes are in use", name, keywordColumns)
			}
			if column := fmt.Sprintf("Keyword%02d", n); aliases[column] == "" {
				aliases[column] = name
			}
		}
	}
	return nil
}
