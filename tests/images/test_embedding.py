import json
import sys

import numpy as np
import pytest

from cdk_dask.descriptors.embedding import embed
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


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="embed extra"):
        embed("any", IMAGES)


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


def test_convolutional_and_image_text_models(transformers, tmp_path):
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    clip = transformers.CLIPConfig(vision_config=TINY, text_config=TINY)
    save(transformers.ResNetModel(resnet), tmp_path / "resnet")
    save(transformers.CLIPModel(clip), tmp_path / "clip")
    assert embed(tmp_path / "resnet", IMAGES).shape == (10, 8)
    assert embed(tmp_path / "clip", IMAGES).shape == (10, 16)


def test_pickled_weights_are_refused(transformers, tmp_path):
    import torch

    model = save(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        embed(tmp_path, IMAGES)
