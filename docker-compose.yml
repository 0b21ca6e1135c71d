# OTEL_EVALS_TOKEN=$(openssl rand -hex 32) docker compose up
# Profiles: `dask` adds a scheduler and workers; `upstream` adds an OpenTelemetry Collector.
name: otel-evals

x-image: &image
  build: {context: ., dockerfile: collector/Dockerfile}
  user: "10001"
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The folder is mounted, not the file, so that an editor's replacing the file is seen.
x-config: &config ${OTEL_EVALS_CONFIG_DIR:-./collector}:/config:ro

x-model-keys: &model-keys
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  ANTHROPIC_API_KEY:

services:
  collector:
    <<: *image
    environment:
      <<: *model-keys
      OTEL_EVALS_TOKEN: ${OTEL_EVALS_TOKEN:?set OTEL_EVALS_TOKEN to a long random string}
      OTEL_EVALS_INGEST_TOKEN:
      OTEL_EVALS_READ_TOKEN:
      OTEL_EVALS_DASK: # tcp://scheduler:8786, with the `dask` profile
    ports:
      - ${OTEL_EVALS_PUBLISH:-127.0.0.1}:4317:4317
      - ${OTEL_EVALS_PUBLISH:-127.0.0.1}:4318:4318
    volumes:
      - data:/data
      - *config
    networks: [default, dask]
    stop_grace_period: 45s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/readyz', timeout=4)
      interval: 10s
      timeout: 5s
      start_period: 30s

  # Dask runs whatever it is sent, so it has a network of its own and no published port.
  scheduler:
    <<: *image
    profiles: [dask]
    command: [dask, scheduler, --port, "8786", --no-dashboard]
    networks: [dask]
    healthcheck: {disable: true}

  worker:
    <<: *image
    profiles: [dask]
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    environment: *model-keys
    volumes: [*config]
    networks: [dask]
    depends_on: [scheduler]
    deploy: {replicas: 2}
    healthcheck: {disable: true}

  upstream:
    image: otel/opentelemetry-collector-contrib:0.135.0
    profiles: [upstream]
    command: [--config, /etc/upstream.yaml]
    restart: unless-stopped
    environment:
      OTEL_EVALS_TOKEN: ${OTEL_EVALS_TOKEN:?set OTEL_EVALS_TOKEN to a long random string}
    ports:
      - ${OTEL_EVALS_PUBLISH:-127.0.0.1}:14317:4317
      - ${OTEL_EVALS_PUBLISH:-127.0.0.1}:14318:4318
    volumes:
      - ./collector/upstream.yaml:/etc/upstream.yaml:ro
    depends_on:
      collector: {condition: service_healthy}

networks:
  dask:

volumes:
  data:
