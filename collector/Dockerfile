# Build from the repository's root: docker build -f collector/Dockerfile .
FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
ARG EXTRAS=dask

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY otel_evals otel_evals
COPY collector/otel_evals_collector collector/otel_evals_collector
RUN pip install -c constraints.txt ".[${EXTRAS}]"

RUN useradd --uid 10001 --create-home otel-evals && install -d -o otel-evals -m 0700 /data
COPY collector/otel-evals.yaml /config/otel-evals.yaml
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318

HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/readyz', timeout=4)"]
# Listening on every interface, the collector refuses to start without OTEL_EVALS_TOKEN.
CMD ["otel-evals", "serve", "--host", "0.0.0.0", "--data-dir", "/data", "--config", "/config/otel-evals.yaml"]
