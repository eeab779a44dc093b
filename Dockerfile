# GoReleaser builds this image, from a folder that holds the release's binary and LICENSE.
# The base has CA roots, a /tmp and no shell. With a read-only root, mount a volume for
# the env file of "serve", or at /tmp for "run".
FROM gcr.io/distroless/static-debian13:nonroot
COPY gcpsettle LICENSE /
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/gcpsettle"]
