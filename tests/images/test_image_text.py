"""Image-text models, against the whole model as Transformers runs it. The weights are random."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cdk_dask
from cdk_dask.descriptors import embedding
from cdk_dask.descriptors.checkpoint import find_checkpoint
from cdk_dask.descriptors.embedding import describe, embed, embed_texts, reads_text
from cdk_dask.descriptors.towers.runtime import Network
from cdk_dask.descriptors.towers.siglip_images import ImageTower
from cdk_dask.errors import InputError
from tests.images.tiny_models import WORDS, save_image_text_model, save_siglip

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

IMAGES = list(np.random.default_rng(0).integers(0, 256, (5, 9, 12, 3), dtype=np.uint8))


@pytest.fixture
def in_floats(monkeypatch):
    start = Network.__init__
    monkeypatch.setattr(
        Network, "__init__", lambda self, build, batch: start(self, lambda _: build(False), batch)
    )


def pixels(folder):
    pictures = [Image.fromarray(image) for image in IMAGES]
    return transformers.AutoImageProcessor.from_pretrained(folder)(images=pictures, return_tensors="pt")


def whole(model, folder, tokens=((0,) * 8,)):
    return model(input_ids=torch.tensor(tokens), **pixels(folder))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_pictures_and_texts_equal_the_whole_models(tmp_path, in_floats, kind):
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
    np.testing.assert_allclose(describe(tmp_path, IMAGES, format_1=True)[0], expected, atol=1e-4)


def test_the_quick_towers_stay_close(tmp_path):
    model = save_image_text_model(tmp_path, side=56)
    expected = whole(model, tmp_path, [[2, 5, 8, 10, 0, 0, 0, 0]])
    pictures = expected.image_embeds.numpy()
    errors = np.linalg.norm(unit(embed(tmp_path, IMAGES)) - pictures, axis=1)
    assert (errors < 0.25 * np.linalg.norm(pictures - pictures.mean(axis=0), axis=1)).all()
    assert embed_texts(tmp_path, ["a red cat"])[0] @ expected.text_embeds[0].numpy() > 0.998


def test_a_patchs_embedding_is_the_heads_for_that_patch_alone(tmp_path, in_floats):
    model = transformers.SiglipModel.from_pretrained(save_siglip(tmp_path, side=12)).requires_grad_(False)
    states = model.vision_model(**pixels(tmp_path)).last_hidden_state
    seen = ImageTower(find_checkpoint(tmp_path))(IMAGES)
    np.testing.assert_allclose(seen.pooled, model.vision_model.head(states), atol=1e-4)
    alone = model.vision_model.head(states.reshape(-1, 1, 32))
    np.testing.assert_allclose(seen.tokens.reshape(-1, 32), alone, atol=1e-4)
    assert (seen.places == np.arange(9).reshape(3, 3)).all()


def test_weights_in_bfloat16(tmp_path):
    save_image_text_model(tmp_path / "half")
    model = save_image_text_model(tmp_path / "full")
    model.bfloat16().save_pretrained(tmp_path / "half")
    model.float().save_pretrained(tmp_path / "full")
    for embedded, inputs in ((embed, IMAGES), (embed_texts, ["cat"])):
        np.testing.assert_array_equal(
            embedded(tmp_path / "half", inputs), embedded(tmp_path / "full", inputs)
        )


def test_another_model_goes_on_with_the_processor_when_the_gpu_fails(tmp_path, monkeypatch, caplog):
    for name in "ab":
        save_image_text_model(tmp_path / name, "CLIP")
    expected, move = embed(tmp_path / "a", IMAGES), torch.nn.Module.to

    def to(module, place, *rest):
        if "cuda" in str(place):
            raise RuntimeError("CUDA error: no kernel image is available")
        return move(module, place, *rest)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "to", to)
    np.testing.assert_array_equal(embed(tmp_path / "b", IMAGES), expected)
    assert caplog.text.count("no kernel image") == 1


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
