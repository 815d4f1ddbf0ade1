"""The networks behind embeddings. Only this package imports PyTorch, and only when a model must run."""

import torch

# Noted before any picture is embedded, because that sets the number to 1.
ALL_THREADS = torch.get_num_threads()


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
