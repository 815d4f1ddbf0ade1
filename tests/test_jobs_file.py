"""Reading job files, and the examples and the schema in deploy/."""

import json
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from cdk_dask.cluster.queue_script import Queue
from cdk_dask.errors import InputError
from cdk_dask.jobs.file import read_job
from cdk_dask.jobs.schema import SCHEMA, faults

DEPLOY = Path(__file__).parents[1] / "deploy"
LEAST = {"inputs": {"images": "pictures"}, "concepts": "concepts.txt", "outputs": {"directory": "out"}}
QUEUE = {"system": "slurm", "jobs": 1, "cores": 1, "memory": "2GB"}


def test_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    text = """
        inputs: {features: {7: a.npy, sift: "s3://bucket/b.npy"}, ids: ~/ids.txt, tags: /data/tags.csv}
        concepts: concepts.txt
        recipe: {corrections: [may.csv, june.csv]}
        outputs: {directory: out, format: csv}
        annotate: {new: {features: [c.npy]}}
        cluster: {queue: {system: pbs, jobs: 1, cores: 1, memory: 2GB, walltime: 12:00:00}}
    """
    (tmp_path / "job.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    job = read_job(tmp_path / "job.yaml")
    features = {"7": f"{tmp_path}/a.npy", "sift": "s3://bucket/b.npy"}
    assert job.inputs == {"features": features, "ids": "/home/someone/ids.txt", "tags": "/data/tags.csv"}
    assert job.concepts == f"{tmp_path}/concepts.txt"
    assert job.recipe == {"corrections": [f"{tmp_path}/may.csv", f"{tmp_path}/june.csv"]}
    assert job.outputs == {"directory": f"{tmp_path}/out", "format": "csv"}
    assert job.annotate == {"new": {"features": [f"{tmp_path}/c.npy"]}}
    assert job.cluster["queue"]["walltime"] == "12:00:00"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"recipie": {}}, "recipie is not a known key; did you mean recipe?"),
        ({"outputs": {}}, "outputs.directory is missing"),
        ({"concepts": None}, "concepts is empty"),
        ({"recipe": {"run": 7}}, "recipe.run must be at most 6"),
        ({"recipe": {"folds": 3.0}}, "recipe.folds must be a whole number"),
        ({"recipe": {"gamma": float("nan")}}, "recipe.gamma must be a finite number"),
        ({"recipe": {"gamma": "high"}}, "recipe.gamma must be a finite number, or auto"),
        ({"recipe": {"compact": "no"}}, "recipe.compact must be true or false"),
        ({"inputs": {"imageclef": "x"}}, "inputs.imageclef needs inputs.split"),
        ({"inputs": {"images": "x", "features": ["y"]}}, "inputs must be a mapping with just one of"),
        ({"annotate": {"../up": {"images": "x"}}}, "annotate must be a mapping whose names"),
        ({"annotate": {1: {"images": "x"}}}, "annotate must be a mapping whose names"),
        ({"annotate": {"new\n": {"images": "x"}}}, "annotate must be a mapping whose names"),
        ({"annotate": {"new": {"images": "x", "embed": "y"}}}, "annotate.new must be given without embed"),
        ({"cluster": {"scheduler": "x", "workers": 2}}, "cluster must be just one of"),
        ({"cluster": {"queue": QUEUE | {"memory": "2"}}}, "cluster.queue.memory must be a size"),
        ({"cluster": {"queue": QUEUE | {"account": "a\nb"}}}, "cluster.queue.account must be one line"),
    ],
)
def test_a_fault_names_its_key(change, fault):
    (found,) = faults(LEAST | change)
    assert found.startswith(fault)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (
            "concepts: s3://key:hunter2/1@bucket/c.txt",
            "concepts must be a path, or a URL without credentials",
        ),
        ("concepts: https://host/c.txt?signature=hunter2", "without credentials"),
        ("secret: hunter2", "secret is not a known key"),
        ("a: 1\nsecret: hunter2: x", "line 2, column 16: not valid YAML"),
        ("secret: hunter2\nsecret: hunter2", "line 2, column 1: this key is given twice"),
        ("secret: !!python/name:hunter2", "not valid YAML"),
        ("secret: hunter2\xe9", "UTF-8"),
        ("secret: !!bool hunter2", "not valid YAML"),
        ('concepts: "hunter2\\0"', "concepts must be a path"),
    ],
)
def test_a_message_never_repeats_a_value(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text, encoding="latin-1")
    with pytest.raises(InputError, match=message) as caught:
        read_job(tmp_path / "job.yaml")
    assert "job.yaml" in str(caught.value) and "hunter2" not in str(caught.value)


def test_the_schema_offers_all_that_a_queue_takes():
    assert set(SCHEMA["definitions"]["queue"]["properties"]) == {f.name for f in fields(Queue)}


def test_the_examples_are_valid():
    load = YAML(typ="safe").load
    jobs = [load(file) for file in DEPLOY.glob("jobs/*.yaml")]
    jobs += [load(file)["job"] for file in DEPLOY.glob("helm/*.yaml")]
    assert [faults(job) for job in jobs] == [[]] * 5


def test_the_charts_schema_is_up_to_date():
    script = runpy.run_path(str(DEPLOY / "build_values_schema.py"))
    assert json.loads(script["TARGET"].read_text()) == script["values_schema"]()


def test_aliases_are_allowed(tmp_path):
    text = "inputs: &same {images: a}\nconcepts: c\noutputs: {directory: o}\nannotate: {again: *same}"
    (tmp_path / "job.yaml").write_text(text)
    job = read_job(tmp_path / "job.yaml")
    assert job.annotate == {"again": job.inputs}


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 99}]\n" for n in range(8)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 99}]}}\n" for n in range(4)),
        f"a: &a {'x' * 50_000}\nconcepts: [{'*a,' * 15_000}]",
        "concepts: &self [*self]",
        "concepts: " + "[" * 90_000,
        "- " * 40_000,
        None,
    ],
    ids=["wide", "chained", "merged", "long", "circular", "brackets", "dashes", "endless"],
)
def test_a_huge_job_is_refused_in_little_memory(tmp_path, text):
    file = tmp_path / "job.yaml"
    file.write_text(text) if text else file.symlink_to("/dev/zero")
    capped = 'ulimit -v 500000 -t 10; exec "$0" -m cdk_dask submit "$1" --check'
    done = subprocess.run(["bash", "-c", capped, sys.executable, file], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith(f"Error: {file}")
    assert "at most 100,000 bytes long and 10 levels deep" in done.stderr
