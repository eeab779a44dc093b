# One Valkey for all the sidecars of a namespace. It needs no disk and no replica, since
# they go on alone while it is away. Make its password first:
#
#   openssl rand -hex 24 | tr -d '\n' | kubectl create secret generic gcpsettle-valkey --from-file=password=/dev/stdin
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gcpsettle-valkey
spec:
  strategy:
    type: Recreate # two at once would each hand out the whole quota
  selector:
    matchLabels:
      app: gcpsettle-valkey
  template:
    metadata:
      labels:
        app: gcpsettle-valkey
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 999
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: valkey
          image: valkey/valkey:9-alpine
          command: [sh, -ec]
          # The settings come on stdin, which keeps the password out of the arguments.
          args:
            - |
              exec valkey-server - <<END
              requirepass "$VALKEY_PASSWORD"
              save ""
              END
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: gcpsettle-valkey
                  key: password
          ports:
            - containerPort: 6379
          readinessProbe:
            tcpSocket:
              port: 6379
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: gcpsettle-valkey
spec:
  selector:
    app: gcpsettle-valkey
  ports:
    - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gcpsettle-valkey
spec:
  podSelector:
    matchLabels:
      app: gcpsettle-valkey
  ingress:
    - from:
        - podSelector:
            matchLabels:
              gcpsettle-valkey-client: "true"
      ports:
        - port: 6379
