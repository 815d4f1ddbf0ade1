"""Job files: `file` reads one, `work` checks and does it, `process` runs it, `record` keeps its status."""
