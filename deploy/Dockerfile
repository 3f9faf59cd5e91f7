# From the top of the repository: docker build --file deploy/Dockerfile --tag quotad .
FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libnghttp2-14 python3 \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev python3-venv
WORKDIR /source
COPY LICENSE MANIFEST.in README.md pyproject.toml setup.py ./
COPY codegen codegen
COPY csrc csrc
COPY proto proto
COPY quotad quotad
RUN python3 -m venv /opt/quotad && /opt/quotad/bin/pip install --no-cache-dir '.[postgres]'

FROM base
RUN useradd --uid 10001 --user-group --home-dir /var/lib/quotad --shell /usr/sbin/nologin quotad \
    && install --directory --owner quotad --group quotad --mode 0700 /var/lib/quotad
COPY --from=build /opt/quotad /opt/quotad
ENV PATH=/opt/quotad/bin:$PATH
# Beneath the volume's top, whose mode and lost+found are the platform's.
ENV QUOTAD_DATA=/var/lib/quotad/data
# Beyond loopback, so the daemon starts only with TLS or QUOTAD_ALLOW_PLAINTEXT.
ENV QUOTAD_LISTEN=0.0.0.0:50051
ENV QUOTAD_HTTP=0.0.0.0:8050
ENV QUOTAD_LISTENER=native
USER 10001:10001
WORKDIR /var/lib/quotad
VOLUME /var/lib/quotad
EXPOSE 50051 8050
ENTRYPOINT ["quotad"]
CMD ["serve"]
