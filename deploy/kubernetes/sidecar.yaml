# Your gateway, with a sidecar in each pod. It needs the Secrets quotad-tls and quotad-tokens:
# see docs/operate/deploying.md.
# It is a StatefulSet because a sidecar's journal has charges that the authority may not have yet.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  replicas: 3
  serviceName: gateway
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gateway
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # For the gateway to stop, and then the sidecar to drain and report.
      terminationGracePeriodSeconds: 120
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: quotad
          image: registry.example.com/quotad:0.1.0
          # This starts it before the gateway, and stops it after.
          restartPolicy: Always
          args:
            - serve
            - --listen=127.0.0.1:50051
            - --upstream=quotad:50051
            - --upstream-ca=/etc/quotad/ca.crt
            - --upstream-token-file=/etc/quotad/node.token
            # For the HTTP port, which the kubelet probes from outside the pod.
            - --allow-plaintext
            - --log-format=json
          ports:
            - {name: quotad-http, containerPort: 8050}
          startupProbe:
            httpGet: {port: quotad-http, path: /readyz}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {port: quotad-http, path: /readyz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: quotad-http, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 12
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: quotad-data, mountPath: /var/lib/quotad}
            - {name: quotad-upstream, mountPath: /etc/quotad, readOnly: true}
            - {name: quotad-tmp, mountPath: /tmp}
      containers:
        - name: gateway
          image: registry.example.com/your-gateway:1.0.0
          env:
            - {name: QUOTAD_ADDRESS, value: "127.0.0.1:50051"}
            - name: QUOTAD_TOKEN
              valueFrom:
                secretKeyRef: {name: quotad-tokens, key: gateway.token}
      volumes:
        - name: quotad-upstream
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: quotad-tls, items: [{key: ca.crt, path: ca.crt}]}
              - secret: {name: quotad-tokens, items: [{key: node.token, path: node.token}]}
        - name: quotad-tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: quotad-data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
