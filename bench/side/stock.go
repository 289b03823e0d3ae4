package side

import (
	"context"
	"fmt"
	"net"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/primitives"
	schema "go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
)

const (
	loopback    = "127.0.0.1"
	clusterName = "active"
)

// startStock starts the server as "temporal server start-dev --db-filename" sets it up: one shard,
// one SQLite file with no pragmas, and the settings below. It leaves out the Web UI, the metrics,
// the version check and the switches of preview features, none of which would make it faster.
func startStock() (client.Options, error) {
	settings := dc.StaticClient{
		dc.HistoryCacheHostLevelMaxSize.Key():                 8096,
		dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 100,
		dc.ForceSearchAttributesCacheRefreshOnRead.Key():      true,
		dc.ForceNexusEndpointRefreshOnRead.Key():              true,
		dc.FrontendPersistenceMaxQPS.Key():                    10000,
		dc.HistoryPersistenceMaxQPS.Key():                     45000,
		dc.EnableServerVersionCheck.Key():                     false,
	}
	database, err := stockDatabase()
	if err != nil {
		return client.Options{}, err
	}
	services, hosts := map[string]config.Service{}, map[primitives.ServiceName]static.Hosts{}
	var reserved []net.Listener
	for _, name := range temporal.DefaultServices {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return client.Options{}, err
		}
		reserved = append(reserved, listener)
		services[name] = config.Service{RPC: config.RPC{BindOnIP: loopback, GRPCPort: listener.Addr().(*net.TCPAddr).Port}}
		hosts[primitives.ServiceName(name)] = static.SingleLocalHost(listener.Addr().String())
	}
	for _, listener := range reserved {
		_ = listener.Close()
	}
	options := client.Options{HostPort: hosts[primitives.FrontendService].Self, Logger: sdkLogger()}
	server, err := temporal.NewServer(
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(settings),
		temporal.WithLogger(log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "warn"}))),
		temporal.WithConfig(&config.Config{
			Global:       config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
			Services:     services,
			PublicClient: config.PublicClient{HostPort: options.HostPort},
			Persistence: config.Persistence{
				DefaultStore: "file", VisibilityStore: "file", NumHistoryShards: 1,
				DataStores: map[string]config.DataStore{"file": {SQL: database}},
			},
			ClusterMetadata: &cluster.Config{
				FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
				ClusterInformation: map[string]cluster.ClusterInformation{
					clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: options.HostPort},
				},
			},
		}),
	)
	if err == nil {
		err = server.Start()
	}
	if err == nil {
		err = awaitHealth(options)
	}
	return options, err
}

func stockDatabase() (*config.SQL, error) {
	database := &config.SQL{PluginName: sqlite.PluginName, DatabaseName: "temporal.db", ConnectAttributes: map[string]string{"mode": "rwc"}}
	if err := schema.SetupSchema(database); err != nil {
		return nil, err
	}
	namespace, err := schema.NewNamespaceConfig(clusterName, client.DefaultNamespace, false, nil)
	if err != nil {
		return nil, err
	}
	return database, schema.CreateNamespaces(database, namespace)
}

func awaitHealth(options client.Options) error {
	lazy, err := client.NewLazyClient(options)
	if err != nil {
		return err
	}
	defer lazy.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		if _, err := lazy.CheckHealth(ctx, nil); err == nil {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("wait for the frontend: %w", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
