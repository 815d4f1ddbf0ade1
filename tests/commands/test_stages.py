import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from tests.commands.conftest import refusal, succeed

TRAIN = ("train", "c", "--concepts", "concepts.txt", "--model", "m", "--folds", 2)


@pytest.mark.parametrize("output", [("a.csv",), ("a.parquet",), ("a.txt", "--format", "imageclef")])
def test_the_stages_give_what_python_gives(inputs, output):
    succeed("ingest", "c", *inputs)
    succeed(*TRAIN, "--run", 3)
    said = succeed("annotate", "m", *inputs, "--out", *output).stderr
    expected = cdk_dask.annotate("m", "c")
    assert f"{expected.visual_only} of 150 images have no known keyword" in said
    found = succeed("evaluate", output[0], "--truth", "truth.csv", "--concepts", "concepts.txt", "--json")
    assert json.loads(found.stdout) == cdk_dask.evaluate(expected, "truth.csv").to_dict()


def test_a_dry_run_writes_nothing(inputs):
    succeed("ingest", "c", *inputs)
    assert "memory a task" in succeed(*TRAIN, "--run", 4, "--dry-run").stdout
    assert "context" in succeed("gram", "c", "--dry-run").stdout
    assert not Path("m").exists() and cdk_dask.Collection("c").summary()["kernels"] == []


def test_inspect_gram_and_drop(inputs):
    succeed("ingest", "c", *inputs)
    assert "150 x 150" in succeed("gram", "c", "--gamma", 2, "--iterations", 1).stdout
    assert "gamma 2, 1 iterations" in succeed("inspect", "c").stdout
    succeed(*TRAIN)
    succeed("drop", "m", "dog")
    summary = json.loads(succeed("inspect", "m", "--verify", "--json").stdout)
    assert summary["concepts"] == ["cat", "boat", "tree"] and summary["verified chunks"] > 0


def test_a_concept_with_no_positives_is_reported_and_never_assigned(inputs):
    Path("concepts.txt").write_text("cat\nunicorn\n")
    assert (
        "never assigned: unicorn"
        in succeed("labels", "--tags", "tags.csv", "--concepts", "concepts.txt").stdout
    )
    succeed("ingest", "c", *inputs)
    assert "unicorn" in succeed(*TRAIN, "--run", 2).stderr
    assigned = cdk_dask.annotate("m", "c", top=2).assigned
    assert assigned[:, 0].all() and not assigned[:, 1].any()


def test_tags_are_not_read_as_markup_or_control_codes(inputs):
    Path("tags.csv").write_text("id,tags\n1,[bold]x[/bold] cat\n2,cat \x1b[2J\n")
    shown = succeed("labels", "--tags", "tags.csv", "--concepts", "concepts.txt").stdout
    assert "[bold]" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("inspect", "nowhere"), "no collection or model"),
        (("train", "c", "--concepts", "lost.txt", "--model", "m"), "lost.txt"),
        ((*TRAIN, "--run", 7), "1 to 6"),
        ((*TRAIN, "--gamma", "nan", "--run", 3), "gamma"),
        ((*TRAIN, "--workers", 0), "workers"),
        ((*TRAIN[:5], "c"), "not a model"),
        (("annotate", "c", "c", "--out", "a.csv"), "not a model"),
        (("ingest", "c", "--features", "view0.npy"), "--overwrite"),
    ],
)
def test_bad_commands_get_one_message(inputs, arguments, message):
    succeed("ingest", "c", *inputs)
    assert message in refusal(*arguments)
    assert len(cdk_dask.Collection("c").views) == 2 and not Path("m").exists()


def test_help_and_import_load_no_heavy_library():
    script = (
        "import sys, cdk_dask.cli; cdk_dask.cli.main(['--help'], standalone_mode=False);"
        "sys.exit(str({'numpy', 'dask', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == "set()\n"


def test_a_tag_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "tags.csv").write_text("id,tags\na,cat 猫\nb,cat 猫\nc,dog\n", encoding="utf-8")
    (tmp_path / "concepts.txt").write_text("猫\n", encoding="utf-8")
    command = [sys.executable, "-m", "cdk_dask", "labels", "--tags=tags.csv", "--concepts=concepts.txt"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert (
        rb"\u732b" in subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True).stdout
    )


def test_a_sweep_takes_lists_with_commas_or_repeated(monkeypatch):
    monkeypatch.setattr(cdk_dask, "sweep", lambda **given: (given["run"], given["gamma"]), raising=False)
    words = "sweep c --concepts c.txt --truth t.csv --run 3 --run 5 --gamma auto,3".split()  # noqa: SIM905
    assert CliRunner().invoke(main, words).output == "([3, 5], ['auto', 3.0])\n"
    assert CliRunner().invoke(main, [*words, "--run", "x"]).exit_code == 2
