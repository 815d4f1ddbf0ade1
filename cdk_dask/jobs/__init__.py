"""Job files: `schema` checks one, `file` reads it, `runner` runs it and `record` keeps its status and log."""
