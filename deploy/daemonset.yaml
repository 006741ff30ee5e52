# One agent on each node. Build the image from the Containerfile beside this, and name it below.
# The namespace has to allow privileged pods.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: c2c-live
  labels:
    app.kubernetes.io/name: c2c-live
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: c2c-live
  template:
    metadata:
      labels:
        app.kubernetes.io/name: c2c-live
    spec:
      # Without it, the agent would see only itself.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: c2c-live
          image: registry.example/c2c-live:0.1.0
          args: [serve]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: C2C_LIVE_LISTEN
              value: "$(POD_IP):9622"
          ports:
            - name: metrics
              containerPort: 9622
          securityContext:
            # A runtime's default profiles forbid bpf, and reading other containers' processes.
            # The agent itself drops every capability that it does not need.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            # A limit on CPU would stop it in the middle of a spell.
            requests:
              cpu: 10m
              memory: 128Mi
            limits:
              memory: 2Gi
          readinessProbe:
            tcpSocket:
              port: metrics
