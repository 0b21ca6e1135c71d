# An OpenTelemetry Collector in front of otel-evals. It sends all the spans and logs of one trace
# to the same collector, so that more can be added to `hostnames`.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: 0.0.0.0:4318
        auth: {authenticator: bearertokenauth}

extensions:
  bearertokenauth:
    token: ${env:OTEL_EVALS_TOKEN}

exporters:
  loadbalancing:
    routing_key: traceID
    protocol:
      otlp:
        tls: {insecure: true}
        headers:
          authorization: Bearer ${env:OTEL_EVALS_TOKEN}
        # With no queue, an app is answered only after otel-evals has committed its spans.
        sending_queue: {enabled: false}
    resolver:
      static:
        hostnames: ["collector:4317"]

service:
  extensions: [bearertokenauth]
  pipelines:
    traces: {receivers: [otlp], exporters: [loadbalancing]}
    logs: {receivers: [otlp], exporters: [loadbalancing]}
