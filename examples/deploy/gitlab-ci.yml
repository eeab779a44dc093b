# Copy this into .gitlab-ci.yml. To share quotas between jobs, add a masked CI/CD variable GCPSETTLE_REDIS.
# GitLab cannot mask the proxy's password, so keep `env` and `set -x` out of the job.
.gcpsettle:
  variables:
    GCPSETTLE_VERSION: 0.1.0
    GCPSETTLE_RELEASES: https://github.com/gcpsettle/gcpsettle/releases/download
  # A job's own before_script would replace this one. To have both, start it with
  # `- !reference [.gcpsettle, before_script]`.
  before_script:
    - |
      gcpsettle_dir=$(mktemp -d)
      (
        cd "$gcpsettle_dir"
        archive=gcpsettle_${GCPSETTLE_VERSION}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
        curl -fsSL --retry 3 -O "$GCPSETTLE_RELEASES/v$GCPSETTLE_VERSION/$archive" &&
          curl -fsSL --retry 3 -O "$GCPSETTLE_RELEASES/v$GCPSETTLE_VERSION/checksums.txt" &&
          grep " $archive\$" checksums.txt | sha256sum -c - &&
          tar -xzf "$archive" gcpsettle
      ) || exit 1
    - |
      "$gcpsettle_dir/gcpsettle" serve --env-file "$gcpsettle_dir/env" --report gcpsettle-report.json &
      gcpsettle_pid=$!
      until [ -s "$gcpsettle_dir/env" ]; do
        kill -0 "$gcpsettle_pid" 2>/dev/null || exit 1
        sleep 1
      done
      while IFS= read -r line; do export "${line?}"; done <"$gcpsettle_dir/env"
    # after_script runs in another shell and cannot fail a job, so the verdict comes from a trap.
    - |
      gcpsettle_finish() {
        script_code=$? gcpsettle_code=0
        kill "$gcpsettle_pid" || gcpsettle_code=125
        wait "$gcpsettle_pid" || gcpsettle_code=$?
        [ "$script_code" = 0 ] || exit "$script_code"
        exit "$gcpsettle_code"
      }
      trap gcpsettle_finish EXIT
  artifacts:
    when: always
    paths: [gcpsettle-report.json]

deploy:
  extends: .gcpsettle
  image: gcr.io/google.com/cloudsdktool/google-cloud-cli:slim
  variables:
    CLOUDSDK_CORE_PROJECT: my-project
  script:
    # Sign in to Google Cloud here, as you did before.
    # Nothing waits for this VM. If its zone is out of stock, the job fails at its end, with 121.
    - gcloud compute instances create worker --zone us-central1-a --async
    - gcloud compute instances list
