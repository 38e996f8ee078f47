"""The fast nodes of the subset search: batches of well-conditioned subproblems, updated by rank-one steps.

A node has kept some columns, dropped others, and leaves m free. With the kept columns projected out, let G be
the Gram matrix of the free ones, V = G⁻¹ and β their coefficients. Dropping a set D of them adds
cost(D) = β_D'(V_DD)⁻¹β_D to the residual sum of squares. A node stays open for a subset size while no lower
bound on that cost rules out beating the incumbent.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from compare.selection.incumbents import Incumbents

RELAXATION_STEPS = 8
# The relaxation goes on while each step closes this share of the sizes that it was given.
RELAXATION_YIELD = 0.04
# It is of no use where diag(V) is on average a smaller share of the ceiling than this.
RELAXATION_TIGHTNESS = 0.2
SQUARINGS = 5
# A start inherited from the parent counts as this many Frank-Wolfe steps already taken.
INHERITED_STEPS = 8


class Tableaus(NamedTuple):
    """A batch of nodes with the same m. Index 0 of both (m+1) × (m+1) matrices is the response."""

    forward: np.ndarray
    """[[RSS(kept), h'], [h, G]]: eliminating a column keeps it."""
    backward: np.ndarray
    """[[−RSS(kept and free), β'], [β, V]]: eliminating a column drops it."""
    ceiling: np.ndarray
    """(batch, m): a guess at a small e with V ⪯ diag(e), which each generation improves."""
    start: np.ndarray
    """(batch, m+1, m): for each size, where the parent's relaxation stopped. Any value is valid."""
    free: np.ndarray
    kept: np.ndarray
    size: np.ndarray
    open: np.ndarray
    """(batch, m+1): whether keeping 0, …, m more columns might still beat the incumbent of that size."""

    def promise(self) -> np.ndarray:
        """A score for the first, greedy pass: lower is likelier to hold a best subset."""
        return self.forward[:, 0, 0] - self.backward[:, 0, 0]

    def expand(self, best: Incumbents) -> list["Tableaus"]:
        """Settle the sizes that can be settled, then branch on the column that is dearest to drop."""
        m = self.free.shape[1]
        rss, coef, inverse = -self.backward[:, 0, 0], self.backward[:, 0, 1:], self.backward[:, 1:, 1:]
        step = coef / np.einsum("bii->bi", inverse)
        cost = coef * step
        best.offer(rss, self.size + m, self.kept, self.free)
        slack = best.to_beat(self.size[:, None] + np.arange(m + 1)) - rss[:, None]
        open_ = self.open.copy()
        open_[:, m] = False
        open_[:, m - 1 :: -1] &= _dropping_bounds(inverse, step, cost) < slack[:, m - 1 :: -1]
        _look_ahead(self, np.flatnonzero(open_[:, :3].any(1)), best)
        open_[:, :3] = False
        nodes = _relaxed(self._replace(open=open_), slack)
        open_ = nodes.open

        pivot = cost.argmax(1)
        keeping = np.flatnonzero(open_.any(1))
        dropping = np.flatnonzero((open_ & (slack > cost.max(1, keepdims=True))).any(1))
        return [_children(nodes, pivot, keeping, dropping)] if len(keeping) else []


def from_triangles(triangles: np.ndarray) -> tuple[np.ndarray, ...]:
    """The first four fields of ``Tableaus``, from the QR factors of [free columns, response]."""
    columns = np.roll(triangles, 1, axis=2)
    root = np.linalg.inv(triangles[:, :-1, :-1])
    backward = np.empty_like(triangles)
    backward[:, 0, 0] = -(triangles[:, -1, -1] ** 2)
    backward[:, 0, 1:] = backward[:, 1:, 0] = (root @ triangles[:, :-1, -1:])[..., 0]
    backward[:, 1:, 1:] = root @ root.mT
    start = np.zeros(triangles[..., 1:].shape, np.float32)
    return columns.mT @ columns, backward, (root**2).sum(2), start


def _dropping_bounds(inverse: np.ndarray, step: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Lower bounds on cost(D) for |D| = 1, …, m.

    It is at least the cost of D's dearest column. It is also at least 2u'β − u'Vu for any u supported on D;
    counting only the positive terms of u'Vu makes that a sum over D, whose least value a sort gives.
    """
    length = np.abs(step)
    crossed = (
        length * (np.abs(inverse) @ length[..., None])[..., 0] + step * (inverse @ step[..., None])[..., 0]
    )
    shares = 2 * cost**2 / np.maximum(crossed, np.finfo(float).tiny)
    return np.maximum(np.sort(cost, axis=1), np.sort(shares, axis=1).cumsum(1))


def _look_ahead(nodes: Tableaus, rows: np.ndarray, best: Incumbents) -> None:
    """Offer the best way of keeping none, one and two more columns, each found in closed form."""
    if not len(rows):
        return
    forward, free, kept, size = nodes.forward[rows], nodes.free[rows], nodes.kept[rows], nodes.size[rows]
    rss, inner, gram = forward[:, 0, 0], forward[:, 0, 1:], forward[:, 1:, 1:]
    batch, m = np.arange(len(rows))[:, None], free.shape[1]
    squares = np.einsum("bii->bi", gram)
    gain = inner**2 / squares
    best.offer(rss, size, kept, free[:, :0])
    best.offer(rss - gain.max(1), size + 1, kept, free[batch, gain.argmax(1)[:, None]])
    if m < 2:
        return
    i, j = _pairs(m)
    cross = np.ascontiguousarray(gram[:, i, j].T)
    slope = cross / squares.T[i]
    gain = gain.T[i] + (inner.T[j] - slope * inner.T[i]) ** 2 / (squares.T[j] - slope * cross)
    pair = gain.argmax(0)
    best.offer(rss - gain[pair, batch[:, 0]], size + 2, kept, free[batch, np.c_[i[pair], j[pair]]])


@cache
def _pairs(m: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(m, 1)


def _ceilings(inverse: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A multiple e of ``guess`` with V ⪯ diag(e), and a better guess for the children.

    With C = V scaled by the guess, Tr(Cᵏ)^(1/k) is just above its largest eigenvalue, and costs far less.
    The diagonal of Cᵏ shows which entries of e that eigenvalue needs; the others are lowered.
    """
    scale = guess**-0.5
    power = inverse * scale[:, None]
    power *= scale[:, :, None]
    for _ in range(SQUARINGS):
        power = power @ power
    diagonal, root = np.einsum("bij,bij->bi", power, power), 0.5 ** (SQUARINGS + 1)
    ceiling = guess * diagonal.sum(1, keepdims=True) ** root
    lowered = ceiling * (diagonal / diagonal.max(1, keepdims=True)) ** root
    return ceiling, np.maximum(lowered, np.einsum("bii->bi", inverse))


def _relaxed(nodes: Tableaus, slack: np.ndarray) -> Tableaus:
    """The nodes with sizes closed by the perspective relaxation, solved roughly by Frank-Wolfe steps.

    With N = diag(e) − V ⪰ 0, any a gives cost(D) ≥ Σ_D (β + Na)²/e − a'Na. Every iterate is thus a valid
    bound. It is far stronger than the others when many columns carry much the same signal.
    The nodes' ``ceiling`` and ``start`` are updated for their children.
    """
    tightness = (np.einsum("bii->bi", nodes.backward)[:, 1:] / nodes.ceiling).mean(1)
    rows = np.flatnonzero(nodes.open.any(1) & (tightness > RELAXATION_TIGHTNESS))
    if not len(rows):
        return nodes
    m, backward = nodes.free.shape[1], nodes.backward[rows]
    open_, guess, start = nodes.open.copy(), nodes.ceiling.copy(), nodes.start.copy()
    ceiling, guess[rows] = _ceilings(backward[:, 1:, 1:], nodes.ceiling[rows])
    inverse = backward[:, 1:, 1:]
    node, more = np.nonzero(open_[rows])
    e, beta, target = ceiling[node], backward[node, 0, 1:], slack[rows[node], more]
    a = nodes.start[rows[node], more].astype(float)
    taken = INHERITED_STEPS * a.any(1, keepdims=True)
    for iteration in range(RELAXATION_STEPS):
        # One small matrix product a node serves all of its open sizes.
        pairs = np.arange(len(node))
        slot = pairs - np.searchsorted(node, node)
        stacked = np.zeros((len(rows), slot.max() + 1, m))
        stacked[node, slot] = a
        pull = e * a - (stacked @ inverse)[node, slot]
        u = (beta + pull) / e
        shares = u * u * e
        ranked = np.sort(shares, axis=1)
        bound = np.vecdot(ranked, np.tri(m)[m - 1 - more]) - np.vecdot(a, pull)
        closed = bound >= target
        open_[rows[node[closed]], more[closed]] = False
        u *= shares <= ranked[pairs, m - 1 - more, None]
        a += 2 / (taken + iteration + 2) * (u - a)
        left = np.flatnonzero(~closed)
        node, more, e, beta, target, a, taken = (
            x.take(left, axis=0) for x in (node, more, e, beta, target, a, taken)
        )
        if closed.all() or (iteration and closed.mean() < RELAXATION_YIELD):
            break
    start[rows[node], more] = a
    return nodes._replace(ceiling=guess, start=start, open=open_)


def _shrunk(matrices: np.ndarray, rows: np.ndarray, pivot: np.ndarray, eliminate: slice) -> np.ndarray:
    """``matrices[rows]`` with the last index moved to ``pivot``, which is eliminated from some of them."""
    result = matrices[rows, :-1, :-1]
    batch, last = np.arange(len(rows)), matrices.shape[1] - 1
    column, moved = matrices[rows, pivot], matrices[rows, last]
    diagonal = column[batch, pivot]
    column[batch, pivot], moved[batch, pivot] = column[:, last], moved[:, last]
    inner = np.flatnonzero(pivot < last)
    result[inner, pivot[inner]] = result[inner, :, pivot[inner]] = moved[inner, :-1]
    column = column[eliminate, :-1]
    result[eliminate] -= np.einsum("bi,bj->bij", column, column / diagonal[eliminate, None])
    return result


def without(values: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """Each row of ``values`` (batch, m) with its last entry moved to ``pivot``."""
    return np.where(np.arange(values.shape[1] - 1) == pivot[:, None], values[:, -1:], values[:, :-1])


def _children(nodes: Tableaus, pivot: np.ndarray, keeping: np.ndarray, dropping: np.ndarray) -> Tableaus:
    """The nodes ``keeping`` with their pivot kept, followed by the nodes ``dropping`` with it dropped."""
    rows, split = np.concatenate([keeping, dropping]), len(keeping)
    pivot, free, kept, size = pivot[rows], nodes.free[rows], nodes.kept[rows], nodes.size[rows]
    kept[np.arange(split), free[np.arange(split), pivot[:split]]] = True
    size[:split] += 1
    start = np.concatenate([nodes.start[keeping, 1:], nodes.start[dropping, :-1]])
    start[np.arange(len(rows)), :, pivot] = start[:, :, -1]
    return Tableaus(
        _shrunk(nodes.forward, rows, pivot + 1, slice(split)),
        _shrunk(nodes.backward, rows, pivot + 1, slice(split, None)),
        without(nodes.ceiling[rows], pivot),
        start[:, :, :-1],
        without(free, pivot),
        kept,
        size,
        np.concatenate([nodes.open[keeping, 1:], nodes.open[dropping, :-1]]),
    )
