name: gcpsettle
description: Throttle and resend a job's Google Cloud calls, and fail the job if an operation failed unseen.
branding:
  icon: check-circle
  color: blue

inputs:
  version:
    description: The release to install, such as 1.2.3, or latest. By default it is the tag after the @ in `uses`.
  binary:
    description: The path or name of a gcpsettle that is already on the runner, to use instead of a release.
  strict:
    description: Fail the job if any operation failed or is unfinished, seen or not, or a call that a quota refused never succeeded.
    default: "false"
  hold:
    description: Answer a call only when its operation has ended. Not for Terraform or kops.
    default: "false"
  follow:
    description: How long to follow unfinished operations at the job's end. By default it is 10m.
  max-delay:
    description: How long a call may be queued and resent, such as 4m. Not for Terraform.
  rate:
    description: A fixed rate for each quota bucket, such as 20/s.
  redis:
    description: The URL of a Redis or Valkey through which jobs share quotas. Give it from a secret. By default it is GCPSETTLE_REDIS.
  upstream:
    description: The URL of a stand-in for Google, such as the fake, or the word google. It must not be empty.
    # The runner uses a default only for an input that is left out, so an unset variable can be told from it.
    default: google
  report:
    description: A file for the JSON report, which is written at the job's end.
  verbose:
    description: Log each request to Google, and each wait and resend.
    default: "false"
  job-status:
    description: Leave this out. It tells the step at the job's end whether the job was cancelled.
    default: ${{ job.status }}

runs:
  using: node24
  main: action/main.mjs
  post: action/post.mjs
  post-if: always()
