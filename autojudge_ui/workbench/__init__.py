"""The Workbench shows runs, traces and new evaluations in a browser. docs/workbench.md describes it."""
