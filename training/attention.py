"""Attention in bf16 on a CPU, where torch's fused kernel is slow and transformers' plain one mostly copies."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

GROUPED = "goldsift_grouped"
# Their attention has no cap on its scores, no sinks and no bias.
PLAIN_MODELS = ("llama", "qwen2", "qwen3")


def grouped_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Heads that share their keys are multiplied as one, so that no key or value is repeated."""
    batch, heads, length, width = query.shape
    shared = batch, key.shape[1], -1
    scores = (query * scaling).reshape(*shared, width) @ key.transpose(2, 3)
    if attention_mask is not None:
        scores += attention_mask.repeat(1, 1, heads // key.shape[1], 1)
    weights = torch.dropout(scores.softmax(dim=-1), dropout, module.training)
    return (weights @ value).view(batch, heads, length, -1).transpose(1, 2).contiguous(), None


AttentionInterface.register(GROUPED, grouped_attention)
AttentionMaskInterface.register(GROUPED, eager_mask)
