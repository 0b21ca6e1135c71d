"""How each instrumentation names things, and the one set of columns that they all fill."""
