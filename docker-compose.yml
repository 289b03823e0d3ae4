# Three Sluice workers on examples/orders, with Temporal on PostgreSQL. See docs/deploying.md.
name: sluice

x-postgres-password: &postgres-password ${POSTGRES_PASSWORD:-temporal}

services:
  postgres:
    image: postgres:16.15-bookworm
    user: postgres
    # Temporal's four services each keep up to 30 connections.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP, since the server that the image runs during its first set-up listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 5s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped

  schema:
    image: temporalio/admin-tools:1.32.1
    command: [sh, /deploy/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *postgres-password
    volumes:
      - ./deploy:/deploy:ro
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.1
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      # This cannot change after the first start.
      NUM_HISTORY_SHARDS: "4"
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamicconfig.yaml
      LOG_LEVEL: warn
    volumes:
      - ./deploy:/deploy:ro
    networks: [default, database]
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      timeout: 5s
      start_period: 60s
    depends_on:
      schema: {condition: service_completed_successfully}
    restart: unless-stopped

  namespace:
    image: temporalio/admin-tools:1.32.1
    command: [sh, /deploy/namespace.sh]
    environment: &temporal-client
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: sluice
    volumes:
      - ./deploy:/deploy:ro
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.54.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: sluice
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    depends_on:
      namespace: {condition: service_completed_successfully}
    restart: unless-stopped

  worker:
    build: {context: ., target: orders}
    user: "10001"
    command: [up, --metrics, "9090"]
    environment: *temporal-client
    volumes:
      - inbox:/project/inbox
      - out:/project/out
      # The example names no store, so the workers share the default one in here.
      - state:/project/.sluice
    deploy: {replicas: 3}
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9090/healthz"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    # Stages leave orphans, which process 1 must reap.
    init: true
    # Running stages get 30 seconds to finish and 5 more to stop.
    stop_grace_period: 45s
    depends_on:
      namespace: {condition: service_completed_successfully}
    restart: unless-stopped

networks:
  database: {internal: true}

volumes:
  postgres:
  inbox:
  out:
  state:
