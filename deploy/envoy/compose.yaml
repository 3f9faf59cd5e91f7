# quotad, the adapter and Envoy on one machine. Customers call 127.0.0.1:10000.
name: quotad

include: [../compose.yaml]

services:
  adapter:
    image: quotad
    pull_policy: never
    command: [envoy, --state, /var/lib/quotad/envoy]
    environment:
      QUOTAD_ADDRESS: quotad:50051
      QUOTAD_TOKEN: ${QUOTAD_TOKEN:-}
    # Envoy shares this network, so the adapter listens on loopback alone.
    ports: [127.0.0.1:10000:10000]
    volumes: [adapter:/var/lib/quotad]
    depends_on: {quotad: {condition: service_healthy}}
    restart: unless-stopped
    stop_grace_period: 1m
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  envoy:
    image: envoyproxy/envoy:v1.40.2
    network_mode: service:adapter
    user: envoy
    # A published port does not reach the container's loopback.
    entrypoint:
      - sh
      - -c
      - exec envoy --config-yaml "$$(sed 's/127.0.0.1, port_value. 10000/0.0.0.0, port_value:\ 10000/' /etc/envoy/envoy.yaml)"
    environment: [OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY]
    volumes: ["./envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  adapter:
