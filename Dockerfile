# The default target is sluice alone. The target "orders" adds the example, as you would add your own project.
FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /sluice ./cmd/sluice

FROM debian:12.13-slim AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home sluice \
    && install -d -o sluice -g sluice /project
COPY --from=build /sluice /usr/local/bin/sluice
USER 10001
WORKDIR /project
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:9090/healthz"]
ENTRYPOINT ["sluice"]
CMD ["up", "--metrics", "9090"]

FROM runtime AS orders
COPY --chown=sluice:sluice examples/orders .
# A new volume takes its owner from the folder that it is mounted on.
RUN mkdir -p inbox out .sluice

FROM runtime
