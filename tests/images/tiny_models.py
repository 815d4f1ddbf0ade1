"""Image-text models with random weights, small enough to make in a test."""

import json

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

WORDS = ["<pad>", "<unk>", "a", "photo", "of", "red", "green", "blue", "cat", "dog", "<eos>"]
_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}


def save_image_text_model(folder, kind="Siglip", side=32, seed=0):
    """Write a `kind` of model, Siglip or CLIP, into `folder` with Transformers; return it."""
    pytest.importorskip("torch").manual_seed(seed)
    transformers = pytest.importorskip("transformers")

    text = {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": 0, "pad_token_id": 0}
    config = getattr(transformers, f"{kind}Config")(
        vision_config=_TOWER | {"image_size": side, "patch_size": 4},
        text_config=_TOWER | text | {"eos_token_id": len(WORDS) - 1},
        **({"projection_dim": 12} if kind == "CLIP" else {}),
    )
    model = getattr(transformers, f"{kind}Model")(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    _save_processors(folder, side)
    return model


def save_siglip(folder, side=56, width=32, depth=4):
    """Write a SigLIP model into `folder` with no PyTorch, and return its name."""
    random, tensors = np.random.default_rng(0), {}

    def layer(name, *shape):
        scale = np.prod(shape[1:]) ** -0.5
        tensors[f"{name}weight"] = random.normal(0, scale, shape) if len(shape) > 1 else np.ones(shape)
        tensors[f"{name}bias"] = random.normal(0, 0.1, shape[0])

    def perceptron(name, *norms):
        layer(f"{name}.mlp.fc1.", 2 * width, width)
        layer(f"{name}.mlp.fc2.", width, 2 * width)
        for norm in norms:
            layer(f"{name}.{norm}.", width)

    for block in (f"{t}_model.encoder.layers.{n}" for t in ("vision", "text") for n in range(depth)):
        perceptron(block, "layer_norm1", "layer_norm2")
        for part in ("q", "k", "v", "out"):
            layer(f"{block}.self_attn.{part}_proj.", width, width)
    perceptron("vision_model.head", "layernorm")
    layer("vision_model.embeddings.patch_embedding.", width, 3, 4, 4)
    layer("vision_model.head.attention.in_proj_", 3 * width, width)
    for name in ("vision_model.head.attention.out_proj.", "text_model.head."):
        layer(name, width, width)
    for name in ("vision_model.post_layernorm.", "text_model.final_layer_norm."):
        layer(name, width)
    for name, shape, scale in [
        ("vision_model.head.probe", (1, 1), 1),
        ("vision_model.embeddings.position_embedding.weight", ((side // 4) ** 2,), 0.1),
        ("text_model.embeddings.position_embedding.weight", (8,), 0.1),
        ("text_model.embeddings.token_embedding.weight", (len(WORDS),), 1),
    ]:
        tensors[name] = random.normal(0, scale, (*shape, width))
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: np.float32(values) for name, values in tensors.items()}, folder / "model.safetensors")
    tower = _TOWER | {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": depth}
    config = {
        "model_type": "siglip",
        "vision_config": tower | {"image_size": side, "patch_size": 4},
        "text_config": tower | {"vocab_size": len(WORDS), "max_position_embeddings": 8},
    }
    (folder / "config.json").write_text(json.dumps(config))
    _save_processors(folder, side)
    return str(folder)


def _save_processors(folder, side):
    preprocessing = {
        **{"image_processor_type": "SiglipImageProcessor", "size": {"height": side, "width": side}},
        **{"resample": 2, "rescale_factor": 1 / 255, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.5] * 3},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A <eos>", special_tokens=[("<eos>", len(WORDS) - 1)]
    )
    words.save(str(folder / "tokenizer.json"))
    names = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
