"""Workers share Numba's cache. This also guards the private names that kernels/jit.py uses."""

import os
import subprocess
import sys

KERNEL = """
import sys
from cdk_dask.kernels.jit import borrowing

@borrowing
def double(x):
    return 2 * x

print(double(eval(sys.argv[1])), sum(double.stats.cache_hits.values()))
"""


def test_no_two_processors_or_signatures_write_the_same_file(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)

    def call(argument, **processor):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | processor
        command = [sys.executable, tmp_path / "kernel.py", argument]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.split()

    assert [call("2"), call("2.5"), call("2", NUMBA_CPU_NAME="generic")] == [
        ["4", "0"],
        ["5.0", "0"],
        ["4", "0"],
    ]
    assert call("2") == ["4", "1"]
    assert [len(list(tmp_path.rglob(f"*.{kind}"))) for kind in ("nbi", "1.nbc")] == [3, 3]
