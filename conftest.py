"""Keeps the plain tests, and the programs that they start, away from pretrained models and the network."""

import os
import signal


def pytest_configure(config):
    # A shell ignores Ctrl-C for a program in the background, and so would the programs that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        signal.signal(signal.SIGHUP, lambda *_: None)  # unlike ignoring, a handler is not passed on
    os.environ["CDK_DASK_EMBED"] = "none"  # a test that wants a model names it
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    if config.option.markexpr == "not servers":
        os.environ |= {
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_CACHE": str(config.rootpath / ".pytest_cache/no-models"),
        }
