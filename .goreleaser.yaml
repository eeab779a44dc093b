# See "Releasing" in CONTRIBUTING.md.
version: 2
project_name: gcpsettle

# Build with the pinned library, as "go install" does, and not with the checkout's.
env:
  - GOWORK=off
  - CGO_ENABLED=0

before:
  hooks:
    - scripts/pin check
    - scripts/pin go mod download github.com/gcpsettle/gcpsettle
    - scripts/completions

# Go stamps each program with its own module's tag, which --version and the SBOM read.
builds:
  - id: gcpsettle
    binary: gcpsettle
    dir: cmd/gcpsettle
    goos: &systems [linux, darwin, windows]
    goarch: &processors [amd64, arm64]
    flags: &flags [-trimpath, -buildvcs=true]
    ldflags: &ldflags [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - id: settlevet
    binary: settlevet
    dir: settlevet
    main: ./cmd/settlevet
    goos: *systems
    goarch: *processors
    flags: *flags
    ldflags: *ldflags
    mod_timestamp: "{{ .CommitTimestamp }}"

# The GitHub Action downloads the archives and the checksums by these names.
archives:
  - name_template: "gcpsettle_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - completions/*

checksum:
  name_template: checksums.txt

sboms:
  - artifacts: archive
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

dockers:
  - ids: [gcpsettle]
    goarch: amd64
    use: buildx
    extra_files: [LICENSE]
    image_templates: ["ghcr.io/gcpsettle/gcpsettle:{{ .Version }}-amd64"]
    build_flag_templates:
      - --platform=linux/amd64
      - --provenance=false # or the result is a list, which a manifest cannot hold
      - --label=org.opencontainers.image.source=https://github.com/gcpsettle/gcpsettle
      - --label=org.opencontainers.image.version={{ .Version }}
      - --label=org.opencontainers.image.revision={{ .FullCommit }}
      - --label=org.opencontainers.image.licenses=Apache-2.0
  - ids: [gcpsettle]
    goarch: arm64
    use: buildx
    extra_files: [LICENSE]
    image_templates: ["ghcr.io/gcpsettle/gcpsettle:{{ .Version }}-arm64"]
    build_flag_templates:
      - --platform=linux/arm64
      - --provenance=false
      - --label=org.opencontainers.image.source=https://github.com/gcpsettle/gcpsettle
      - --label=org.opencontainers.image.version={{ .Version }}
      - --label=org.opencontainers.image.revision={{ .FullCommit }}
      - --label=org.opencontainers.image.licenses=Apache-2.0

docker_manifests:
  - name_template: "ghcr.io/gcpsettle/gcpsettle:{{ .Version }}"
    image_templates:
      - "ghcr.io/gcpsettle/gcpsettle:{{ .Version }}-amd64"
      - "ghcr.io/gcpsettle/gcpsettle:{{ .Version }}-arm64"

changelog:
  disable: true

release:
  github:
    owner: gcpsettle
    name: gcpsettle
  header: See the [changelog](https://github.com/gcpsettle/gcpsettle/blob/{{ .Tag }}/CHANGELOG.md).
