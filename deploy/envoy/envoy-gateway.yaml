# Bills the HTTPRoute `llm` of the Gateway `llm`. It needs quotad from ../kubernetes, and a Secret `quotad-gateway`
# whose `token` is a gateway token. Give the route `timeouts: {request: 0s}` and the provider's key, and no retries.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: quotad
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: llm}
  extProc:
    - backendRefs: [{name: quotad-envoy, port: 50061}]
      backendSettings:
        circuitBreaker: {maxConnections: 100000, maxPendingRequests: 100000, maxParallelRequests: 100000}
      failOpen: false
      messageTimeout: 30s
      processingMode:
        request: {body: Buffered}
        response: {body: Streamed, attributes: [xds.cluster_name]}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: quotad
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: llm}
  connection:
    bufferLimit: 32Mi
  timeout:
    http: {streamIdleTimeout: 15m}
---
apiVersion: v1
kind: Service
metadata:
  name: quotad-envoy
spec:
  selector: {app: quotad-envoy}
  ports:
    - {name: grpc, port: 50061, appProtocol: kubernetes.io/h2c}
---
# The adapter trusts whoever reaches it, so only Envoy may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quotad-envoy
spec:
  podSelector:
    matchLabels: {app: quotad-envoy}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: envoy-gateway-system}
      ports: [{port: 50061}]
---
# Each adapter keeps its volume, where a restart finds the requests that were under way.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quotad-envoy
spec:
  serviceName: quotad-envoy
  replicas: 2
  selector:
    matchLabels: {app: quotad-envoy}
  template:
    metadata:
      labels: {app: quotad-envoy}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 330
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: adapter
          image: quotad
          args: [envoy, --listen, "0.0.0.0:50061", --allow-plaintext, --state, /var/lib/quotad/envoy, --drain-time, 5m]
          env:
            - {name: QUOTAD_ADDRESS, value: "quotad:50051"}
            - {name: QUOTAD_CLIENT_CA, value: /etc/quotad/ca.crt}
            - name: QUOTAD_TOKEN
              valueFrom: {secretKeyRef: {name: quotad-gateway, key: token}}
          ports: [{name: grpc, containerPort: 50061}]
          readinessProbe: {tcpSocket: {port: grpc}}
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quotad}
            - {name: ca, mountPath: /etc/quotad, readOnly: true}
      volumes:
        - name: ca
          secret: {secretName: quotad-tls, items: [{key: ca.crt, path: ca.crt}]}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
