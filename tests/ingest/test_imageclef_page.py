"""The commands of docs/paper.md, on a synthetic folder laid out like the real one."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from sklearn.metrics import f1_score

from cdk_dask.cli import main
from tests.synthetic import CONCEPTS, synthetic

PAGE = Path(__file__).parents[2] / "docs" / "paper.md"
# The shell expands the page's loops and redirections, and each command then runs here, on one cluster.
RELAY = 'cdk-dask() { printf "%q " "$@" >&2; echo >&2; read -r reply; echo "$reply"; }; set -e\n'
SPLITS = {"train": synthetic(120, 0), "devel": synthetic(15, 1), "test": synthetic(40, 2)}


def text(lines):
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def truth_lines(data, concepts):
    return text([name, *(c for c in true if c in concepts)] for name, true in data.true_concepts().items())


def write_folder(folder):
    packed = {}
    for split, data in SPLITS.items():
        for view, rows in data.features.items():
            pairs = ([n for d in row.nonzero()[0] for n in (d, row[d])] for row in rows)
            lines = [rows.shape, *([len(row) // 2, *row] for row in pairs)]
            packed[f"feats_visual/webupv13_{split}_visual_{view}.feat.gz"] = text(lines)
    triples = ([f"{tag} 1 g" for tag in tags] for tags in SPLITS["train"].tags.values())
    packed["feats_textual/webupv13_train_textual.keywords.gz"] = text(triples)
    for name, content in packed.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(content.encode()))
    for split, concepts in (("train", []), ("devel", CONCEPTS[:3]), ("test", CONCEPTS)):
        with zipfile.ZipFile(folder / f"webupv13_{split}_lists.zip", "w") as archive:
            stem = f"webupv13_{split}_lists/{split}"
            archive.writestr(f"{stem}_iids.txt", "\n".join(SPLITS[split].ids))
            if concepts:
                rows = "".join(f"{name}\tnoun\t1\t02121620\t{name.title()}\n" for name in concepts)
                archive.writestr(
                    f"{stem}_concepts.txt", f"# concept\ttype\tsense\twn_offset(3.0)\twiki\n{rows}"
                )
            if split == "devel":
                archive.writestr(f"{stem}_gnd.txt", truth_lines(SPLITS[split], concepts))


def run_page():
    """Returns what the last command printed."""
    script = RELAY + "".join(re.findall(r"```bash\n(.*?)```", PAGE.read_text(), re.S))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["bash", "-c", script], env=path, text=True, **pipes) as shell:
        for command in shell.stderr:
            result = CliRunner().invoke(main, shlex.split(command))
            assert result.exit_code == 0, (command, result.output, result.exception)
            print(" ".join(result.stdout.split()), file=shell.stdin, flush=True)
    assert shell.returncode == 0
    return result.stdout


def test_from_the_folder_to_six_run_files_and_their_measures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "webupv13")
    test = SPLITS["test"]
    Path("test_gnd.txt").write_text(truth_lines(test, CONCEPTS))
    assert "15 images, 3 concepts" in run_page()

    scores = {}
    for run in range(1, 7):
        cells = np.loadtxt(f"run{run}.res", str)
        assert cells[:, 0].tolist() == test.ids
        scores[run], assigned = cells[:, 1::2].astype(float), cells[:, 2::2] == "1"
        np.testing.assert_array_equal(assigned, scores[run] >= (-0.5 if run % 2 else -1))
        measures = json.loads(Path(f"run{run}.json").read_text())
        assert np.isclose(measures["mf_concepts_unseen"], f1_score(test.truth[:, 3], assigned[:, 3]))
        assert measures["map_by_concept"] > 0.6  # chance is about 0.35
    assert not np.allclose(scores[1], scores[3]) and not np.allclose(scores[3], scores[5])
