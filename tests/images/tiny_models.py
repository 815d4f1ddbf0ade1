"""Image-text models with random weights, small enough to make in a test. They need the embed extra."""

import json

import pytest

WORDS = ["<pad>", "<unk>", "a", "photo", "of", "red", "green", "blue", "cat", "dog", "<eos>"]
_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def save_image_text_model(folder, kind="Siglip", side=32, seed=0):
    """Write a `kind` of model, Siglip or CLIP, for pictures of `side` pixels into `folder`; return it."""
    pytest.importorskip("torch").manual_seed(seed)
    transformers = pytest.importorskip("transformers")
    import tokenizers

    text = {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": 0, "pad_token_id": 0}
    config = getattr(transformers, f"{kind}Config")(
        vision_config=_TOWER | {"image_size": side, "patch_size": 4},
        text_config=_TOWER | text | {"eos_token_id": len(WORDS) - 1},
        **({"projection_dim": 12} if kind == "CLIP" else {}),
    )
    model = getattr(transformers, f"{kind}Model")(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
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
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder)
    return model
