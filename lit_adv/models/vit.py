"""Starting a timm ViT from a Hugging Face ViT, which may have another patch size."""

import torch
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor

_RENAMED = {
    "vit.": "",
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer.": "blocks.",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "layernorm": "norm",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "classifier": "head",
}


def fit_to_vit(weights: dict[str, Tensor], network: VisionTransformer) -> dict[str, Tensor]:
    """`weights` under timm's keys, with the patch and position embeddings resampled to `network`'s."""
    state = {}
    for key, value in weights.items():
        for old, new in _RENAMED.items():
            key = key.replace(old, new)
        if not key.startswith("pooler."):
            state[key] = value
    for key in [key for key in state if ".query." in key]:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        state[key.replace("query", "qkv")] = torch.cat([state.pop(part) for part in parts if part in state])
    return checkpoint_filter_fn(state, network)
