"""Runs sequences that begin alike as one tree of tokens, so that each shared prefix is computed once.

A group's rollouts share their whole prompt, an instruction's Select rows share the request, and all rows of a stage
share the system message. Each token keeps its position and attends only to its ancestors, so the result is that of
running the sequences apart, with no padding.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from goldsift.training.attention import GROUPED

Tokens = Sequence[int]


class Tree:
    def __init__(self, sequences: Iterable[Tokens] = ()) -> None:
        # (parent node, token) -> node, in the order of the nodes.
        self._nodes: dict[tuple[int, int], int] = {}
        # For each sequence, the node of each token.
        self.paths: list[list[int]] = []
        for sequence in sequences:
            self.add(sequence)

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, sequence: Tokens) -> None:
        node = -1
        self.paths.append([node := self._nodes.setdefault((node, token), len(self._nodes)) for token in sequence])

    def inputs(self, device: torch.device, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        sees = torch.eye(len(self), dtype=torch.bool).numpy()
        for node, (parent, _) in enumerate(self._nodes):
            if parent >= 0:
                sees[node] |= sees[parent]
        visible = torch.from_numpy(sees).to(device)
        mask = torch.zeros(visible.shape, dtype=dtype, device=device).masked_fill(~visible, torch.finfo(dtype).min)
        return {
            "input_ids": torch.tensor([[token for _, token in self._nodes]], device=device),
            "position_ids": visible.sum(dim=1)[None] - 1,
            "attention_mask": mask[None, None],
        }


def packs(sequences: Sequence[Tokens], budget: int) -> Iterator[range]:
    """Runs of neighbours whose tree stays within the budget. A longer sequence is a pack of its own."""
    start, tree = 0, Tree()
    for index, sequence in enumerate(sequences):
        tree.add(sequence)
        if len(tree) > budget and index > start:
            yield range(start, index)
            start, tree = index, Tree([sequence])
    if sequences:
        yield range(start, len(sequences))


def takes_trees(config: Any) -> bool:
    """Windowed, recurrent and expert layers, and attention kernels that take no mask, run the usual way."""
    return (
        config._attn_implementation in ("sdpa", "eager", GROUPED)
        and getattr(config, "rope_parameters", None) is not None
        and set(getattr(config, "layer_types", None) or []) <= {"full_attention"}
        and not getattr(config, "sliding_window", None)
        and not hasattr(config, "num_experts_per_tok")
    )


def score(
    model: Any,
    input_ids: torch.Tensor,
    attention_mask: torch.Tensor,
    scored: torch.Tensor,
    temperature: float = 1.0,
    entropy: bool = True,
) -> tuple[torch.Tensor, torch.Tensor]:
    """For a padded batch: the log-probability of each `scored` token and the entropy there, with zeros elsewhere.
    Logits are computed for those places only."""
    real = attention_mask.bool()
    tree = Tree(ids[mask].tolist()[:-1] for ids, mask in zip(input_ids, real, strict=True))
    before = [
        node
        for path, wanted, mask in zip(tree.paths, scored, real, strict=True)
        for node, is_wanted in zip(path, wanted[mask].tolist()[1:], strict=True)
        if is_wanted
    ]
    nodes, rows = torch.tensor(before, dtype=torch.long, device=input_ids.device).unique(return_inverse=True)
    inputs = tree.inputs(input_ids.device, next(model.parameters()).dtype)
    logits = model(**inputs, logits_to_keep=nodes, use_cache=False).logits[0]
    log_probs = (logits if temperature == 1 else logits.float() / temperature).log_softmax(dim=-1, dtype=torch.float32)
    zeros = log_probs.new_zeros(input_ids.shape)
    entropies = zeros.masked_scatter(scored, -(log_probs.exp() * log_probs).sum(dim=-1)[rows]) if entropy else zeros
    return zeros.masked_scatter(scored, log_probs[rows, input_ids[scored]]), entropies
