"""Image-text models, against the whole model as Transformers runs it. The weights are random."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.embedding import embed, embed_texts, reads_text
from cdk_dask.errors import InputError
from tests.images.tiny_models import WORDS, save_image_text_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
linear = pytest.importorskip("cdk_dask.descriptors.towers.linear")
siglip = pytest.importorskip("cdk_dask.descriptors.towers.siglip")

IMAGES = list(np.random.default_rng(0).integers(0, 256, (5, 9, 12, 3), dtype=np.uint8))


@pytest.fixture(autouse=True)
def own_text_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("assets")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder))
    return folder


def pixels(folder):
    pictures = [Image.fromarray(image) for image in IMAGES]
    return transformers.AutoImageProcessor.from_pretrained(folder)(images=pictures, return_tensors="pt")


def whole(model, folder, tokens=((0,) * 8,)):
    return model(input_ids=torch.tensor(tokens), **pixels(folder))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_pictures_and_texts_equal_the_whole_models(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(linear, "integers_work", lambda: False)
    model = save_image_text_model(tmp_path, kind)
    padded = [(text + " <eos>" + " <pad>" * 7).split()[:8] for text in ("a red cat", "dog")]
    expected = whole(model, tmp_path, [[WORDS.index(word) for word in words] for words in padded])
    assert reads_text(tmp_path)
    np.testing.assert_allclose(unit(embed(tmp_path, IMAGES)), expected.image_embeds, atol=5e-4)
    np.testing.assert_allclose(embed_texts(tmp_path, ["A red CAT", "dog"]), expected.text_embeds, atol=1e-5)
    assert embed_texts(tmp_path, []).shape == embed(tmp_path, []).shape == (0, len(expected.text_embeds[0]))
    assert embed_texts(tmp_path, ["cat " * 100]).shape[0] == 1


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_format_1_keeps_the_pooled_output_beside_the_mean_token(tmp_path, kind):
    tower = save_image_text_model(tmp_path, kind).vision_model(**pixels(tmp_path))
    expected = torch.cat([tower.pooler_output, tower.last_hidden_state.mean(dim=1)], dim=1)
    np.testing.assert_allclose(embed(tmp_path, IMAGES, format_1=True), expected, atol=1e-4)


@pytest.mark.parametrize("batch", [1, 4])
def test_the_quick_tower_stays_close_and_ignores_neighbours(tmp_path, monkeypatch, batch):
    monkeypatch.setitem(siglip.BATCH, "cpu", batch)
    expected = whole(save_image_text_model(tmp_path, side=56), tmp_path).image_embeds.numpy()
    rows = embed(tmp_path, IMAGES)
    errors = np.linalg.norm(unit(rows) - expected, axis=1)
    assert (errors < 0.25 * np.linalg.norm(expected - expected.mean(axis=0), axis=1)).all()
    np.testing.assert_array_equal(embed(tmp_path, [IMAGES[3], IMAGES[0] * 0])[0], rows[3])
    assert np.isfinite(embed(tmp_path, [IMAGES[0] * 0, IMAGES[0][:1, :1]])).all()


def test_threads_share_one_tower_that_holds_no_text_weights(tmp_path):
    from safetensors.torch import save_file

    weights = save_image_text_model(tmp_path / "whole").state_dict()
    shutil.copytree(tmp_path / "whole", tmp_path / "half")
    save_file({k: v for k, v in weights.items() if "text" not in k}, tmp_path / "half/model.safetensors")
    loads = embedding._image_tower.cache_info().misses
    with ThreadPoolExecutor(4) as pool:
        rows = np.vstack(list(pool.map(lambda image: embed(tmp_path / "half", [image]), IMAGES)))
    assert embedding._image_tower.cache_info().misses == loads + 1
    np.testing.assert_array_equal(rows, embed(tmp_path / "whole", IMAGES))
    with pytest.raises(InputError, match="incomplete"):
        embed_texts(tmp_path / "half", ["cat"])


def test_merging_equals_a_plain_loop():
    rng = np.random.default_rng(0)
    x, sizes = rng.normal(size=(12, 2)), rng.integers(1, 4, 12).astype(float)

    def cost(a, b):
        return np.sum((x[a] - x[b]) ** 2) * sizes[a] * sizes[b] / (sizes[a] + sizes[b])

    groups = np.arange(12)
    for _, token, partner in sorted(min((cost(a, b), a, b) for b in range(a)) for a in range(1, 12))[:7]:
        groups[groups == groups[token]] = groups[partner]
    members = [groups == group for group in set(groups)]
    expected = [[*np.average(x[m], axis=0, weights=sizes[m]), sizes[m].sum()] for m in members]
    merged, merged_sizes = siglip.merge_tokens(torch.tensor(x)[None], torch.tensor(sizes)[None], 7)
    np.testing.assert_allclose(sorted(np.c_[merged[0], merged_sizes[0]].tolist()), sorted(expected))


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86")
def test_integer_products_are_exact_and_a_huge_token_spoils_no_other():
    assert linear.integers_work()
    rng = np.random.default_rng(0)
    weight, x = rng.choice([-63.0, 63.0, 5.0], (48, 256)), rng.choice([-127.0, 127.0, 1.0], (6, 256))
    x[0] *= 1024
    x[1] = 0
    layer = linear.IntegerLinear(torch.tensor(weight).float(), torch.ones(48))
    np.testing.assert_allclose(layer(torch.tensor(x).float()), x @ weight.T + 1, rtol=1e-6)


def test_texts_are_computed_once_unless_their_file_is_damaged(tmp_path, monkeypatch, own_text_cache):
    save_image_text_model(tmp_path)
    rows = embed_texts(tmp_path, ["cat", "dog", "cat"])
    with monkeypatch.context() as patch:
        patch.setattr(embedding, "_text_tower", None)
        np.testing.assert_array_equal(embed_texts(tmp_path, ["dog", "cat"]), rows[1:])
    for file in own_text_cache.glob("cdk-dask/texts/*/*"):
        file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    np.testing.assert_array_equal(embed_texts(tmp_path, ["dog", "cat"]), rows[1:])
    save_image_text_model(tmp_path, seed=1)
    assert not np.allclose(embed_texts(tmp_path, ["cat"]), rows[0], atol=0.01)


def test_texts_need_a_text_tower_and_a_tokenizer(tmp_path):
    save_image_text_model(tmp_path / "both").vision_model.save_pretrained(tmp_path / "vision")
    assert not reads_text(tmp_path / "vision")
    with pytest.raises(InputError, match="cannot embed text"):
        embed_texts(tmp_path / "vision", ["cat"])
    (tmp_path / "both/tokenizer.json").unlink()
    with pytest.raises(InputError, match="no tokenizer.json"):
        embed_texts(tmp_path / "both", ["cat"])


def test_ingest_keeps_the_embedding_alone_and_later_refuses_other_weights(tmp_path, monkeypatch):
    save_image_text_model(tmp_path / "model")
    (photos := tmp_path / "photos").mkdir()
    for number, image in enumerate(IMAGES[:3]):
        Image.fromarray(image).save(photos / f"{number}.png")
    monkeypatch.setenv("CDK_DASK_EMBED", str(tmp_path / "model"))
    cdk_dask.ingest(tmp_path / "collection", images=photos)
    monkeypatch.setenv("CDK_DASK_EMBED", "none")
    Image.fromarray(IMAGES[3]).save(photos / "3.png")
    [view] = cdk_dask.ingest(tmp_path / "collection", images=photos, append=True).arrays()
    np.testing.assert_allclose(view.vectors(), unit(embed(tmp_path / "model", IMAGES[:4])), atol=1e-6)
    save_image_text_model(tmp_path / "model", seed=1)
    Image.fromarray(IMAGES[4]).save(photos / "4.png")
    with pytest.raises(InputError, match="not those that described"):
        cdk_dask.ingest(tmp_path / "collection", images=photos, append=True)
