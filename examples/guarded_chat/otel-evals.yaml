policies:
  - name: safe-answers
    checks:
      - {type: pii}
      - {type: toxicity}
