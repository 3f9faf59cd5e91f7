# An authority for one machine. Services in this project reach it at quotad:50051, and the host at 127.0.0.1:50051.
name: quotad

services:
  quotad:
    image: quotad
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # Use TLS in place of this before you publish a port beyond loopback.
      QUOTAD_ALLOW_PLAINTEXT: "true"
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8050:8050
    volumes:
      - data:/var/lib/quotad
    healthcheck:
      test: [CMD, python3, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8050'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
      interval: 10s
      timeout: 5s
      start_period: 5m
    restart: unless-stopped
    stop_grace_period: 1m
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
