"""One declaration of the settings reaches every interface."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

from cdk_dask import CdkClassifier
from cdk_dask.cli import main
from cdk_dask.errors import InputError
from cdk_dask.jobs.schema import SCHEMA
from cdk_dask.settings import RULES, Settings


def test_every_interface_offers_every_setting():
    for command in ("train", "run"):
        assert set(RULES) <= {option.name for option in main.get_command(None, command).params}
    assert set(RULES) <= set(SCHEMA["properties"]["recipe"]["properties"])
    assert set(RULES) - set(inspect.signature(CdkClassifier).parameters) == {"seed"}
    assert [line.split("`")[1] for line in Settings.describe().splitlines()] == list(RULES)


def test_help_imports_nothing_heavy():
    code = "import sys; from cdk_dask.cli import main; main(['--help'], standalone_mode=False); "
    code += "assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_split_makes_values_plain():
    chosen, rest = Settings.split({"run": np.int64(3), "gamma": None, "workers": 2, "memory": None})
    assert (chosen, rest) == ({"run": 3}, {"workers": 2}) and type(chosen["run"]) is int


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"gamma": 1.0}, "--gamma has no effect on the default recipe, only on --run 3 to 6"),
        ({"run": 2, "max_keywords": 9}, "--max-keywords has no effect on run 2"),
        ({"run": 5, "landmarks": 9}, "--landmarks has no effect on run 5, only on --run 3 to 4"),
        ({"folds": 1, "pool": 9}, "--pool has no effect with one fold"),
    ],
)
def test_a_choice_with_no_effect_is_refused_but_a_stored_one_is_not(chosen, message):
    with pytest.raises(InputError, match=message):
        Settings.chosen(chosen)
    Settings(**chosen)
    assert Settings.effective(chosen) == dict(list(chosen.items())[:-1])


def test_comparing_gives_the_runs_settings_an_effect():
    assert Settings.chosen({"gamma": 3}, compare=True).gamma == 3


@pytest.mark.parametrize(
    "wrong",
    [{"run": 7}, {"folds": 1001}, {"folds": 2.5}, {"seed": -1}, {"gamma": np.nan}, {"threshold": np.inf}]
    + [{"gamma": "3"}, {"compact": "no"}, {"compact": 2}, {"pool": 10**400}],
)
def test_a_value_out_of_bounds_is_refused(wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} must be"):
        Settings(**wrong)
