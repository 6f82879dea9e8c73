"""Extremely randomised trees, all grown together, a level at a time.

Distances blur a rule that hangs on one threshold, and trees find it. Like the neighbours, they only guide training.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_MOST_ORDINARY, _ORDINARY_SHARE = 4000, 0.7  # In one tree's sample.
_MOST_FRAUD, _FRAUD_SHARE = 600, 0.8
_CANDIDATES = 8
_LEAF_ROWS = 3
_DEPTH = 24
_BLOCK_ROWS = 2048


class _Level(NamedTuple):
    """Each node's share of fraud, and whether it splits. The i-th that does has the children 2i and 2i + 1."""

    share: Tensor
    splits: Tensor
    column: Tensor
    threshold: Tensor


class Forest:
    def __init__(self, ordinary: Tensor, fraud: Tensor, trees: int) -> None:
        device = ordinary.device

        def samples(count: int, share: float, most: int) -> Tensor:
            return torch.rand(trees, count, device=device).topk(min(most, max(1, int(share * count)))).indices

        rows = torch.cat([ordinary, fraud])
        of_fraud = samples(len(fraud), _FRAUD_SHARE, _MOST_FRAUD) + len(ordinary)
        sampled = torch.cat([samples(len(ordinary), _ORDINARY_SHARE, _MOST_ORDINARY), of_fraud], dim=1)
        unseen = torch.ones(trees, len(rows), device=device).scatter_(1, sampled, 0.0).T
        unseen[unseen.sum(dim=1) == 0] = 1
        self._unseen_ordinary, self._unseen_fraud = unseen.split([len(ordinary), len(fraud)])
        self._trees = trees
        self._levels = _grow(rows, len(ordinary), sampled)

    def fraud_share(self, rows: Tensor, *, are_ordinary: bool = False, are_fraud: bool = False) -> Tensor:
        """The mean over a row's leaves. If the rows are one of the two sets, only trees that never saw it vote."""
        shares = torch.cat([self._leaf_shares(block) for block in rows.split(_BLOCK_ROWS)])
        if not (are_ordinary or are_fraud):
            return shares.mean(dim=1)
        votes = self._unseen_ordinary if are_ordinary else self._unseen_fraud
        return torch.div((shares * votes).sum(dim=1), votes.sum(dim=1))

    def _leaf_shares(self, rows: Tensor) -> Tensor:
        cells = rows.flatten()
        walks = torch.arange(len(rows) * self._trees, device=rows.device)
        node, shares = walks % self._trees, rows.new_empty(len(walks))
        for level in self._levels:
            shares.index_copy_(0, walks, level.share.take(node))
            going = level.splits.take(node).nonzero()[:, 0]
            walks, node = walks.take(going), (level.splits.cumsum(dim=0) - 1).take(node.take(going))
            values = cells.take(walks // self._trees * rows.shape[1] + level.column.take(node))
            node = 2 * node + (values > level.threshold.take(node))
        return shares.view(len(rows), self._trees)


def _grow(rows: Tensor, first_fraud: int, sampled: Tensor) -> list[_Level]:
    """`sampled` holds each tree's rows, by index."""
    nodes, members = len(sampled), sampled.flatten()
    node = torch.arange(nodes, device=rows.device).repeat_interleave(sampled.shape[1])
    levels = []
    for depth in range(1, _DEPTH + 1):
        counts = torch.bincount(2 * node + (members >= first_fraud), minlength=2 * nodes).view(nodes, 2).float()
        splits = (counts.amin(dim=1) > 0) & (counts.sum(dim=1) >= 2 * _LEAF_ROWS) & (depth < _DEPTH)
        staying = splits.take(node).nonzero()[:, 0]
        members, node = members.take(staying), (splits.cumsum(dim=0) - 1).take(node.take(staying))
        column, threshold = _best_splits(rows, members, node, members >= first_fraud, counts[splits])
        levels.append(_Level(counts[:, 1] / counts.sum(dim=1).clamp(min=1), splits, column, threshold))
        if not len(members):
            break
        nodes, node = 2 * len(column), 2 * node + (rows[members, column.take(node)] > threshold.take(node))
    return levels


def _best_splits(
    rows: Tensor, members: Tensor, node: Tensor, is_fraud: Tensor, counts: Tensor
) -> tuple[Tensor, Tensor]:
    """For each node, the purest of a few cuts between one of its frauds and one of its ordinary rows."""
    group = 2 * node + is_fraud
    lots = torch.randint_like(members, 1 << 30) * len(rows) + members
    drawn = members.new_zeros(2 * len(counts)).scatter_reduce_(0, group, lots, "amax") % len(rows)
    ordinary, fraud = rows[drawn[0::2]], rows[drawn[1::2]]
    columns = (torch.rand_like(fraud) + (ordinary != fraud)).topk(min(_CANDIDATES, rows.shape[1])).indices
    ends = ordinary.gather(1, columns), fraud.gather(1, columns)
    thresholds = torch.lerp(*ends, torch.rand_like(ends[0]))

    values = rows.take(columns.index_select(0, node).add_(members[:, None] * rows.shape[1]))
    passed = (values > thresholds.index_select(0, node)).float()
    above = passed.new_zeros(len(drawn), columns.shape[1]).index_add_(0, group, passed).unflatten(0, (-1, 2))
    sides = torch.stack([above, counts[:, :, None] - above])
    sizes = sides.sum(dim=2)
    gini = torch.where(sizes < _LEAF_ROWS, torch.inf, sides.prod(dim=2) / sizes).sum(dim=0)
    least, best = gini.min(dim=1, keepdim=True)
    # A node with no usable cut passes all its rows to one child, which draws again.
    return columns.gather(1, best)[:, 0], torch.where(least.isinf(), torch.inf, thresholds.gather(1, best))[:, 0]
