"""A real kernel, attached to a scheduler and a worker that are processes of their own."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.servers
ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client

    folder = tmp_path_factory.mktemp("scheduler")
    shared = [*LOOPBACK, "--scheduler-file", str(folder / "scheduler.json")]
    with ExitStack() as stack:
        for command in (["scheduler", "--port", "0"], ["worker", "--nthreads", "2", "--no-nanny"]):
            process = subprocess.Popen([sys.executable, "-m", "dask", *command, *shared], cwd=folder)
            stack.callback(process.wait)
            stack.callback(process.kill)
        wait_until((folder / "scheduler.json").exists)
        client = stack.enter_context(Client(scheduler_file=shared[-1], set_as_default=False))
        client.wait_for_workers(1, timeout=120)
        yield client


@pytest.fixture
def environment(client):
    return {**os.environ, "DASK_SCHEDULER_ADDRESS": client.scheduler.address}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_tutorial_runs_on_the_scheduler(client, environment, tmp_path):
    import nbclient
    import nbformat
    from dask.utils import key_split
    from distributed import get_task_stream

    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    with get_task_stream(client) as stream:
        nbclient.NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path), env=environment)

    # The dashboard names a task by this part of its key.
    assert {"SVMs", "keyword-models", "held-out-scores"} <= {key_split(task["key"]) for task in stream.data}
    training = next(cell for cell in cells if "model = cdk_dask.train" in cell.source)
    assert "SVMs: 100%" in "".join(output.get("text", "") for output in training.outputs)
    assert "training images" in training.outputs[-1].data["text/html"]
    assert [o.text for cell in cells for o in cell.outputs if o.get("name") == "stderr"] == []


def test_interrupting_a_cell_cancels_its_tasks(client, environment, tmp_path):
    from distributed import Event, get_task_stream
    from jupyter_client.manager import run_kernel

    import cdk_dask
    from tests.synthetic import CONCEPTS, synthetic

    def held():
        return set(client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)))

    cdk_dask.ingest(tmp_path / "collection", **synthetic().inputs())
    cell = f"import cdk_dask; cdk_dask.train('collection', {CONCEPTS}, 'model', run=1)"
    wait_until(lambda: not held())
    gate = Event("gate", client)
    with run_kernel(cwd=str(tmp_path), env=environment) as kernel:
        # The caller's client outlives the cell, and so do the futures in its traceback.
        kernel.execute_interactive("import distributed; client = distributed.Client()", timeout=120)
        with get_task_stream(client) as stream:
            busy = [client.submit(lambda: Event("gate").wait(), key=f"busy-{n}") for n in range(2)]
            wait_until(lambda: sum(map(len, client.processing().values())) == 2)
            kernel.execute(cell)
            wait_until(lambda: len(held()) > 2)
            kernel.parent.interrupt_kernel()
            assert kernel.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"
            wait_until(lambda: len(held()) == 2)
            gate.set()
            client.gather(busy)
        assert {task["key"] for task in stream.data} == {"busy-0", "busy-1"}
        assert kernel.execute_interactive(cell, timeout=300)["content"]["status"] == "ok"
    assert cdk_dask.Model(tmp_path / "model").concepts == CONCEPTS
