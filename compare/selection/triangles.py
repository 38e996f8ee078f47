"""The careful nodes of the subset search, for collinear columns and for fits that are almost exact.

Gram matrices square the condition number. These nodes work on the columns themselves, by QR, and branch on
the columns that cause the trouble until what is left can be handed to the fast nodes.
"""

from typing import NamedTuple

import numpy as np

from compare.selection.incumbents import Incumbents
from compare.selection.reduction import project_out, upper
from compare.selection.tableaus import Tableaus, from_triangles, without

# The fast nodes' relative error in a sum of squares is about this many rounding errors at worst.
MAX_AMPLIFICATION = 1e7
# Keeps the variance inflation factors of dependent columns finite, and far above the limit.
RIDGE = 1e-11


class Triangles(NamedTuple):
    """A batch of nodes with m free columns. The last four fields are those of ``Tableaus``."""

    columns: np.ndarray
    """(batch, rows, m+1): the free columns, then the response, with the kept columns projected out."""
    noise: np.ndarray
    free: np.ndarray
    kept: np.ndarray
    size: np.ndarray
    open: np.ndarray

    def promise(self) -> np.ndarray:
        """A score for the first, greedy pass: the residual sum of squares of the kept columns."""
        return (self.columns[..., -1] ** 2).sum(1)

    def expand(self, best: Incumbents) -> list["Triangles | Tableaus"]:
        """Settle the two smallest sizes, hand over the well-conditioned nodes, and branch on the others."""
        m, batch = self.free.shape[1], np.arange(len(self.size))
        lengths = np.linalg.norm(self.columns[..., :-1], axis=1)
        usable = lengths > self.noise[:, :-1]
        unit = self.columns[..., :-1] * (usable / np.where(usable, lengths, 1))[:, None]
        response, total = self.columns[..., -1:], self.promise()
        one_more = np.where(usable, ((response - unit * (response.mT @ unit)) ** 2).sum(1), np.inf)
        best.offer(total, self.size, self.kept, self.free[:, :0])
        best.offer(one_more.min(1), self.size + 1, self.kept, self.free[batch, one_more.argmin(1), None])

        to_beat = best.to_beat(self.size[:, None] + np.arange(m + 1))
        open_ = self.open & (to_beat > 0) & (np.arange(m + 1) <= usable.sum(1, keepdims=True))
        open_[:, :2] = False
        rows = np.flatnonzero(open_.any(1))
        if not len(rows):
            return []
        nodes = Triangles(*(field[rows] for field in self._replace(open=open_)))
        usable = usable[rows]
        children: list[Triangles | Tableaus] = []
        tangled, dropping = np.ones_like(usable), np.ones(len(rows), dtype=bool)
        if self.columns.shape[1] > m:  # With fewer rows than that, the fit is exact and gives no bound.
            # With dependent columns Q spans more than they do, so that this is still a lower bound.
            triangles = upper(nodes.columns)
            rss = triangles[:, -1, -1] ** 2
            nodes = nodes._replace(columns=triangles, open=nodes.open & (rss[:, None] < to_beat[rows]))
            inflation = np.einsum("bii->bi", np.linalg.inv(unit[rows].mT @ unit[rows] + RIDGE * np.eye(m)))
            tangled = inflation > np.minimum(MAX_AMPLIFICATION, (lengths / self.noise[:, :-1])[rows] ** 2)
            sound = ~tangled.any(1) & (inflation.max(1) * total[rows] < MAX_AMPLIFICATION * rss)
            handed, dropping = nodes.open.any(1) & sound, nodes.open.any(1) & ~sound
            if handed.any():
                children.append(Tableaus(*from_triangles(triangles[handed]), *(f[handed] for f in nodes[2:])))
        # First discard what the kept columns span, then take the most useful column of a dependency.
        candidates = tangled | ~tangled.any(1, keepdims=True)
        pivot = np.where(usable, np.where(candidates, one_more[rows], np.inf), -1).argmin(1)
        keeping = dropping & usable[np.arange(len(rows)), pivot]
        if dropping.any():
            children.append(_children(nodes, pivot, np.flatnonzero(keeping), np.flatnonzero(dropping)))
        return children


def _children(nodes: Triangles, pivot: np.ndarray, keeping: np.ndarray, dropping: np.ndarray) -> Triangles:
    """The nodes ``keeping`` with their pivot kept, followed by the nodes ``dropping`` with it dropped."""
    rows, split, m = np.concatenate([keeping, dropping]), len(keeping), nodes.free.shape[1]
    columns, noise, free, kept, size, open_ = (field[rows] for field in nodes)
    pivot = pivot[rows]
    columns[:split], noise[:split] = project_out(columns[:split], noise[:split], pivot[:split])
    kept[np.arange(split), free[np.arange(split), pivot[:split]]] = True
    size[:split] += 1
    order = np.c_[without(np.arange(m)[None], pivot), np.full(len(rows), m)]
    return Triangles(
        np.take_along_axis(columns, order[:, None], axis=2),
        np.take_along_axis(noise, order, axis=1),
        without(free, pivot),
        kept,
        size,
        np.concatenate([open_[:split, 1:], open_[split:, :-1]]),
    )
