# Copy this to .github/workflows/.
name: Deploy

on: workflow_dispatch

permissions:
  contents: read
  id-token: write # for Workload Identity Federation

jobs:
  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: google-github-actions/auth@v3
        with:
          project_id: ${{ vars.GCP_PROJECT }}
          workload_identity_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
      - uses: google-github-actions/setup-gcloud@v3

      # Every later step goes through gcpsettle. Steps that only set things up need not.
      - uses: gcpsettle/gcpsettle@v0.1.0
        with:
          # Without this secret, the job keeps its quotas to itself.
          redis: ${{ secrets.GCPSETTLE_REDIS }}

      # Nothing waits for this VM. If its zone is out of stock, the job fails at its end.
      - run: gcloud compute instances create worker --zone us-central1-a --async
      - run: gcloud compute instances list

      # A Docker action cannot reach the runner's loopback, so it has to go round the proxy.
      - uses: docker://alpine:3.22
        env:
          NO_PROXY: "*"
          https_proxy: ""
        with:
          args: apk update
