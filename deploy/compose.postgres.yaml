# PostgreSQL and two authorities. Services in this project reach them at first:50051 and second:50051.
name: quotad-postgres

x-authority: &authority
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    # Use TLS in place of this before you publish a port beyond loopback.
    QUOTAD_ALLOW_PLAINTEXT: "true"
    QUOTAD_STORE: postgresql://quotad@postgres/quotad
    PGPASSWORD: ${PGPASSWORD:?choose a password for the database}
  depends_on:
    postgres: {condition: service_healthy}
  # Not /readyz, which a standby fails.
  healthcheck:
    test: [CMD, python3, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8050'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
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

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: quotad
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    # By TCP, because the image's first, temporary server listens only on a socket.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=quotad]
      interval: 2s
      start_period: 1m
    restart: unless-stopped

  first:
    <<: *authority
    hostname: first
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8050:8050
    volumes:
      - first:/var/lib/quotad

  second:
    <<: *authority
    hostname: second
    ports:
      - 127.0.0.1:50052:50051
      - 127.0.0.1:8051:8050
    volumes:
      - second:/var/lib/quotad

volumes:
  postgres:
  first:
  second:
