version: 2
project_name: sluice

builds:
  - main: ./cmd/sluice
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: "sluice_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    # The example's files are named one by one, so that no state or output of a local run is packed.
    files:
      - LICENSE
      - README.md
      - docs
      - examples/orders/README.md
      - examples/orders/sluice.yaml
      - examples/orders/accounts.tsv
      - examples/orders/inbox/.gitignore
      - examples/orders/samples
      - examples/orders/scripts

checksum:
  name_template: checksums.txt

release:
  github: {owner: sluiceflow, name: sluice}
  draft: true
