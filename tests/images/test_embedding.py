import json
import shutil
import sys

import numpy as np
import pytest

from cdk_dask.descriptors.embedding import embed, weights_digest
from cdk_dask.errors import InputError

IMAGES = list(np.random.default_rng(0).integers(0, 256, (10, 32, 32, 3), dtype=np.uint8))
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


@pytest.fixture
def transformers():
    pytest.importorskip("torch").manual_seed(0)
    return pytest.importorskip("transformers")


def save(model, folder):
    model.save_pretrained(folder)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return model.eval()


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, tmp_path):
    (tmp_path / "model.safetensors").touch()
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "cdk_dask.descriptors.towers.stock", raising=False)
    monkeypatch.delattr("cdk_dask.descriptors.towers.stock", raising=False)
    with pytest.raises(InputError, match="embed extra"):
        embed(tmp_path, IMAGES)


def test_equals_the_models_own_output(transformers, tmp_path):
    import torch

    model = save(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), tmp_path)
    pixels = torch.tensor(np.array(IMAGES)).permute(0, 3, 1, 2) / 127.5 - 1
    tokens = model(pixels).last_hidden_state.detach().numpy()
    rows = embed(tmp_path, IMAGES)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, np.hstack([tokens[:, 0], tokens.mean(axis=1)]), atol=1e-4)
    assert embed(tmp_path, []).shape == (0, 16)
    assert embed(tmp_path, [IMAGES[0][:1], IMAGES[0][:3, :3]]).shape == (2, 16)


def test_a_classifiers_missing_pooler_is_not_drawn_at_random(transformers, tmp_path):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY))
    for name in "ab":
        save(model, tmp_path / name)
    np.testing.assert_array_equal(embed(tmp_path / "a", IMAGES), embed(tmp_path / "b", IMAGES))


def test_a_convolutional_model(transformers, tmp_path):
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    save(transformers.ResNetModel(resnet), tmp_path / "resnet")
    assert embed(tmp_path / "resnet", IMAGES).shape == (10, 8)


def test_pickled_weights_are_refused(transformers, tmp_path):
    import torch

    model = save(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        embed(tmp_path, IMAGES)


def dinov2(transformers):
    return transformers.Dinov2Model(transformers.Dinov2Config(**TINY))


@pytest.mark.parametrize("changed", ["weights", "preprocessing"])
def test_a_changed_folder_is_refused(transformers, tmp_path, changed):
    save(dinov2(transformers), tmp_path / "model")
    recorded = weights_digest(tmp_path / "model")
    rows = embed(tmp_path / "model", IMAGES, recorded)
    shutil.copytree(tmp_path / "model", tmp_path / "copy")
    if changed == "weights":
        save(dinov2(transformers), tmp_path / "model")
    else:
        settings = tmp_path / "model/preprocessor_config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_normalize": False}))
    with pytest.raises(InputError, match="not those that described"):
        embed(tmp_path / "model", IMAGES, recorded)
    assert not np.allclose(embed(tmp_path / "model", IMAGES), rows)
    np.testing.assert_array_equal(embed(tmp_path / "copy", IMAGES, recorded), rows)


def test_a_hub_name_keeps_its_recorded_revision_without_the_network(transformers, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cached = tmp_path / "models--some--model"
    (cached / "refs").mkdir(parents=True)

    def publish(revision):
        save(dinov2(transformers), cached / "snapshots" / revision)
        (cached / "refs/main").write_text(revision)

    publish("a" * 40)
    recorded, rows = weights_digest("some/model"), embed("some/model", IMAGES)
    publish("b" * 40)
    assert weights_digest("some/model") != recorded
    np.testing.assert_array_equal(embed("some/model", IMAGES, recorded), rows)
    shutil.rmtree(cached / "snapshots" / ("a" * 40))
    with pytest.raises(InputError, match="not those that described"):
        embed("some/model", IMAGES, recorded)


def test_a_masked_autoencoder_sees_every_patch(transformers, tmp_path):
    save(transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY)), tmp_path)
    np.testing.assert_allclose(embed(tmp_path, IMAGES), embed(tmp_path, IMAGES), atol=1e-5)


def test_a_model_that_keeps_the_aspect_ratio(transformers, tmp_path):
    config = transformers.Siglip2Config(vision_config=TINY | {"num_patches": 16}, text_config=TINY)
    transformers.Siglip2Model(config).save_pretrained(tmp_path)
    settings = {"image_processor_type": "Siglip2ImageProcessor", "patch_size": 8, "max_num_patches": 16}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    rows = embed(tmp_path, [IMAGES[0], IMAGES[1][:12]])
    assert len(rows) == 2 and np.isfinite(rows).all()


def test_a_model_that_takes_no_pictures_is_named(transformers, tmp_path):
    save(transformers.BertModel(transformers.BertConfig(vocab_size=8, **TINY)), tmp_path)
    with pytest.raises(InputError, match="cannot use this model"):
        embed(tmp_path, IMAGES)
