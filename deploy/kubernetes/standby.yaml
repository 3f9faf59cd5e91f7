# Two authorities on PostgreSQL, one of them active. It needs the Secrets quotad-tls and quotad-store: see
# docs/operate/deploying.md.
apiVersion: v1
kind: Service
metadata:
  name: quotad
spec:
  # Each pod has a name of its own, and callers try both.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: quotad
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: https, port: 8050, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quotad
spec:
  replicas: 2
  podManagementPolicy: Parallel
  # Time for a new pod to catch up before a rollout stops the other.
  minReadySeconds: 60
  serviceName: quotad
  selector:
    matchLabels:
      app.kubernetes.io/name: quotad
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quotad
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: quotad
      automountServiceAccountToken: false
      # Links would be QUOTAD_* variables, which is where the daemon looks for its flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 10001
        # Otherwise each start would open history and the token to the group.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: quotad
          image: registry.example.com/quotad:0.1.0
          args:
            - serve
            - --tls-cert=/etc/quotad/tls.crt
            - --tls-key=/etc/quotad/tls.key
            - --log-format=json
          env:
            - name: QUOTAD_STORE
              valueFrom:
                secretKeyRef: {name: quotad-store, key: url}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: https, containerPort: 8050}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 12
          # No CPU limit: history would use it up, and billing would be throttled with it.
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /var/lib/quotad}
            - {name: tls, mountPath: /etc/quotad, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: quotad-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quotad
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quotad
