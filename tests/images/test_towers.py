"""Our own towers and their runtime, with a tiny random SigLIP and no PyTorch."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.embedding import embed, embed_texts
from cdk_dask.descriptors.provenance import check_embeddings
from cdk_dask.descriptors.towers import devices, runtime
from cdk_dask.descriptors.towers.graph import Graph
from cdk_dask.descriptors.towers.layers import Layers, merge_tokens
from cdk_dask.errors import InputError
from tests.images.tiny_models import save_siglip

IMAGES = list(np.random.default_rng(0).integers(0, 256, (5, 9, 12, 3), dtype=np.uint8))


def computed(function, **inputs):
    def build(_integers):
        graph = Graph()
        return graph.finish(*function(*(graph.input(n, np.float32, 1, *x.shape) for n, x in inputs.items())))

    return [x[0] for x in runtime.Network(build, 1)(**{n: np.float32([x]) for n, x in inputs.items()})]


def test_merging_equals_a_plain_loop():
    rng = np.random.default_rng(0)
    x, sizes = rng.normal(size=(12, 2)), rng.integers(1, 4, 12).astype(float)

    def cost(a, b):
        return np.sum((x[a] - x[b]) ** 2) * sizes[a] * sizes[b] / (sizes[a] + sizes[b])

    groups = np.arange(12)
    for _, token, partner in sorted(min((cost(a, b), a, b) for b in range(a)) for a in range(1, 12))[:7]:
        groups[groups == groups[token]] = groups[partner]
    members = [groups == group for group in groups]
    expected = [[*np.average(x[m], axis=0, weights=sizes[m]), sizes[m].sum()] for m in members]
    merged, merged_sizes, numbers = computed(lambda x, s: merge_tokens(x, s, 12, 7), x=x, s=sizes)
    assert len(merged) == 5
    np.testing.assert_allclose(np.c_[merged, merged_sizes][numbers], expected, rtol=1e-5)


def test_integer_products_are_exact_and_a_huge_token_spoils_no_other():
    rng = np.random.default_rng(0)
    weight, x = rng.choice([-63.0, 63.0, 5.0], (48, 256)), rng.choice([-127.0, 127.0, 1.0], (6, 256))
    weight[0], x[2] = 63, 127  # the largest sums
    x[0] *= 1024
    x[1] = 0
    [products] = computed(lambda x: Layers(None, integers=True).products(x, np.float32(weight)), x=x)
    np.testing.assert_allclose(products, x @ weight.T, rtol=1e-6)


def test_a_row_ignores_its_neighbours(tmp_path, monkeypatch):
    model = save_siglip(tmp_path)
    np.testing.assert_array_equal(embed(model, [IMAGES[3], IMAGES[0] * 0])[0], embed(model, IMAGES)[3])
    assert np.isfinite(embed(model, [IMAGES[0] * 0, IMAGES[0][:1, :1]])).all()
    together = embed_texts(model, [f"{colour} {pet}" for colour in ("blue", "red") for pet in ("cat", "dog")])
    monkeypatch.setattr(embedding, "_TEXT_TOWER", "another cache")
    np.testing.assert_array_equal(embed_texts(model, ["red dog"])[0], together[3])


def test_siglip_needs_no_pytorch_and_reports_to_nobody(tmp_path):
    program = f"""
import os, sys, numpy
sys.modules["torch"] = sys.modules["transformers"] = None
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
os.environ.pop("HF_HUB_DISABLE_TELEMETRY", None)
os.environ["HF_ASSETS_CACHE"] = {str(tmp_path)!r}
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
from cdk_dask.descriptors.embedding import embed, embed_texts
model = {save_siglip(tmp_path)!r}
print((embed(model, [numpy.zeros((4, 4, 3), "u1")]) @ embed_texts(model, ["cat", "dog"]).T).shape)
print(sys.modules["huggingface_hub.constants"].HF_HUB_DISABLE_TELEMETRY)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["1", "(1, 2)", "True"], done.stderr


@pytest.fixture
def gpus(monkeypatch):
    """Two made-up GPUs, which compute on the processor. Lists the sessions that were started."""
    started, start = [], runtime._start

    def noted(graph, provider, device):
        started.append((provider[:4], device, b"MatMulInteger" in graph))
        return start(graph, runtime._PROCESSOR, 0)

    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime._CUDA])
    monkeypatch.setattr(devices, "cuda_devices", lambda: 2)
    monkeypatch.setattr(runtime, "_start", noted)
    return started


def test_each_worker_has_its_own_gpu_in_floats(tmp_path, gpus):
    model, together = save_siglip(tmp_path), threading.Barrier(2, timeout=60)

    def work(_):
        together.wait()
        return embed(model, IMAGES)

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(work, range(2))
    assert sorted(gpus) == [("CUDA", 0, False), ("CUDA", 1, False)]
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("failing", ["_start", "_run"])
def test_the_processor_goes_on_when_a_gpu_fails(tmp_path, gpus, monkeypatch, caplog, failing):
    real, calls = getattr(runtime, failing), []

    def fails_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise RuntimeError("CUDA error: no kernel image is available")
        return real(*arguments)

    monkeypatch.setattr(runtime, failing, fails_once)
    model = save_siglip(tmp_path)
    np.testing.assert_array_equal(embed(model, IMAGES), embed(model, IMAGES))
    assert gpus[-1] == ("CPUE", 0, True)
    assert caplog.text.count("no kernel image") == 1 and "CUDA_VISIBLE_DEVICES" in caplog.text


def test_embeddings_of_another_model_are_refused(tmp_path, caplog):
    model, rng = save_siglip(tmp_path, width=256, depth=1), np.random.default_rng(0)
    own = embed(model, IMAGES)
    check_embeddings(model, None, np.vstack([own, own * 0, own * np.nan]), "f.npy")
    assert not caplog.text
    with pytest.raises(InputError, match="f.npy has 100 columns.* have 256"):
        check_embeddings(model, None, own[:, :100], "f.npy")
    with pytest.raises(InputError, match="f.npy cannot hold the picture embeddings"):
        check_embeddings(model, None, own[:, rng.permutation(256)], "f.npy")
    check_embeddings(model, None, rng.normal(size=(40, 256)), "f.npy")
    assert "random numbers" in caplog.text
