rules:
  - name: demo-answers
    target: trace
    where: project = 'demo'
    evaluators:
      - {type: "otel_evals.demo.checks:grounded"}
      - {type: "otel_evals.demo.checks:on_topic"}
      - {type: toxicity}
policies:
  - name: no-pii
    checks:
      - {type: pii, threshold: 0.5}
