name: Release

# scripts/release makes the tag. See "Releasing" in CONTRIBUTING.md.
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # the release and its files
      packages: write # the image
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the other modules' tags give the programs their versions
          persist-credentials: false
      - run: scripts/release check "$GITHUB_REF_NAME"
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26" # the latest patch, since the binaries carry its standard library
          check-latest: true
          cache: false # nothing that another run wrote goes into a release
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-version: 2.9.0-0
          init-shell: none
      - name: Install GoReleaser and Syft, at the versions in .ci/run
        run: |
          grep -oE '(goreleaser|syft)=[0-9.]+' .ci/run | sed 's/=/==/' |
            xargs micromamba create --yes --quiet --prefix "$RUNNER_TEMP/tools" --override-channels --channel conda-forge
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - name: Build and publish
        env:
          GITHUB_TOKEN: ${{ github.token }}
          GORELEASER_CURRENT_TAG: ${{ github.ref_name }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
          goreleaser release --clean --timeout 50m
