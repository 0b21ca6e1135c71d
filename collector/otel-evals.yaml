# The collector reads this file again whenever it changes. Python modules with your own evaluators
# go beside it. Every setting is in docs/configuration.md.
rules:
  - name: answers
    target: span
    where: kind = 'llm' AND output IS NOT NULL
    evaluators:
      - {type: pii}
      - {type: toxicity}

policies:
  - name: no-pii
    checks:
      - {type: pii, threshold: 0.5}
