# A Job whose pods each have gcpsettle as a sidecar. It needs Kubernetes 1.29 or later, and valkey.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: create-workers
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels:
        gcpsettle-valkey-client: "true"
    spec:
      # Add the serviceAccountName that has your Google Cloud roles. gcpsettle needs none of its own.
      restartPolicy: Never
      # This lets the main container signal the sidecar. It can then read the sidecar's secrets too.
      shareProcessNamespace: true
      # More than --follow, so that the sidecar still reports when the main container fails.
      terminationGracePeriodSeconds: 330
      securityContext:
        # Only their owner can read the env file and the CA files, so both containers need one user.
        runAsUser: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: gcpsettle
          emptyDir:
            medium: Memory
      initContainers:
        - name: gcpsettle
          image: ghcr.io/gcpsettle/gcpsettle:0.1.0
          restartPolicy: Always # makes it a sidecar
          args:
            - serve
            - --env-file=/run/gcpsettle/env
            - --report=/run/gcpsettle/report.json
            - --follow=5m
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: gcpsettle-valkey
                  key: password
            - name: GCPSETTLE_REDIS
              value: redis://:$(VALKEY_PASSWORD)@gcpsettle-valkey:6379
          # The main container starts once this passes. There is no liveness probe, since a
          # restart changes the password and the CA under the commands that are running.
          startupProbe:
            exec:
              command: [/gcpsettle, health, --env-file=/run/gcpsettle/env]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          volumeMounts:
            - name: gcpsettle
              mountPath: /run/gcpsettle
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: main
          image: gcr.io/google.com/cloudsdktool/google-cloud-cli:slim
          command: [sh, -ec]
          args:
            - |
              while IFS= read -r line; do export "${line?}"; done </run/gcpsettle/env

              # Your commands. Nothing here waits for the VM.
              gcloud compute instances create "worker-$JOB_COMPLETION_INDEX" --zone us-central1-a --async

              # Kubernetes ignores a sidecar's exit code. So stop the server here, and take its verdict from
              # the report. Move that first: the server keeps it open, and its successor would empty it.
              mv /run/gcpsettle/report.json /run/gcpsettle/final.json
              kill "$GCPSETTLE_PID"
              while kill -0 "$GCPSETTLE_PID" 2>/dev/null; do sleep 1; done
              cat /run/gcpsettle/final.json
              code=$(sed -n 's/^  "exitCode": \([0-9]*\).*/\1/p' /run/gcpsettle/final.json)
              exit "${code:-125}"
          env:
            - name: CLOUDSDK_CORE_PROJECT
              value: my-project
            - name: CLOUDSDK_CONFIG # this user has no home
              value: /tmp/gcloud
          volumeMounts:
            - name: gcpsettle
              mountPath: /run/gcpsettle
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
