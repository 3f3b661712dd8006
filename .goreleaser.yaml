version: 2
project_name: kringle

builds:
  - main: ./cmd/peer
    binary: peer
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64, arm]
    # Version 6 runs on every Raspberry Pi.
    goarm: ["6"]
    ignore:
      - {goos: darwin, goarch: arm}
      - {goos: windows, goarch: arm}
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/kringle/kringle/internal/release.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}{{ with .Arm }}v{{ . }}{{ end }}"
    files: [LICENSE, README.md, "docs/*.md", "docs/img/*", "deploy/*"]

checksum:
  name_template: checksums.txt

changelog:
  sort: asc
