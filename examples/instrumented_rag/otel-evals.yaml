rules:
  # A trace's evaluators get its question, its answer and the documents that it retrieved.
  - name: rag
    target: trace
    evaluators:
      - {type: rag_faithfulness, model: openai/gpt-4o-mini}
      - {type: latency_budget, max_ms: 60000}
    daily_budget_usd: 1
