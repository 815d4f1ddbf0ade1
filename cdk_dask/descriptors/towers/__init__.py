"""The networks behind embeddings. Their runtimes are imported only here, and only when a model must run."""

import os

# ONNX Runtime reports to its maker from the moment that it is imported, unless this is set by then.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
