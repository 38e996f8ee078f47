"""GAF and FOLKLORE, improper online softmax regressions that replace each past loss by a quadratic below it.

Both keep Q(θ) = ‖θ‖²/B² + Σₛ ℓ̂ₛ(θ), where ℓ̂ₛ is the loss's second-order expansion at some θₛ, with its
Hessian multiplied by β = 1/(1 + BR + ½ log C). A query's predictor has a mean u and a covariance V under the
normal law whose mean is Q's minimiser and whose covariance is Q's inverse Hessian.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from compare.baselines import rank_one
from compare.baselines.laplace import logistic_normal, normal_nodes, softmax_normal
from compare.baselines.sequential import OnlineClassifier
from condmodel.blocks import map_blocks, row_blocks
from condmodel.errors import FitError
from condmodel.families import Softmax
from condmodel.fitting.descent import Proposal, descend
from condmodel.predictive import Categorical
from condmodel.problem import Problem

# The rounds of one mean share out the opposite pairs of nodes that integrate GAF's normal law.
_POOLED_PAIRS, _LEAST_PAIRS = 4096, 8


def flattening(B: float, R: float, classes: int) -> float:
    """β."""
    return 1 / (1 + B * R + math.log(classes) / 2)


def balance(family: Softmax, target: np.ndarray, V: np.ndarray) -> np.ndarray:
    """The η, (rows, K), with η + V·∇log Σ exp(logits of η) = target.

    With η = target − Vw, that w minimises ½w'Vw + log Σ exp, which needs no inverse of V.
    """
    contrasts = family.contrasts

    def loss(w: np.ndarray, rows: np.ndarray) -> np.ndarray:
        pull = np.matvec(V[rows], w)
        return np.vecdot(w, pull) / 2 + np.logaddexp.reduce((target[rows] - pull) @ contrasts, axis=1)

    def propose(w: np.ndarray, rows: np.ndarray, _: np.ndarray) -> Proposal:
        own = V[rows]
        eta = target[rows] - np.matvec(own, w)
        gap = np.exp(family.log_probs(eta)) @ contrasts.T - w
        step = np.linalg.solve(np.eye(family.outputs) + family.curvature(eta) @ own, gap[..., None])[..., 0]
        shift = np.matvec(own, step)
        return step, np.vecdot(gap, shift), np.abs(shift).max(axis=1) < 1e-4

    w, found = descend(loss, propose, np.exp(family.log_probs(target)) @ contrasts.T, rounding=1e-13)
    if not found.all():
        raise FitError("A round's logits cannot be found in float64. Lower `radius`, or standardise.")
    return target - np.matvec(V, w)


class Quadratics(NamedTuple):
    """Q in each round: its minimisers (n+1, d, K), and its inverse Hessians as in `rank_one`.

    `falls` is (n, K, d, K), with K vectors for each row, and the last `root` is (d, K, dK).
    """

    centres: np.ndarray
    falls: np.ndarray
    root: np.ndarray


class _SurrogateClassifier(OnlineClassifier):
    def _law(self, family: Softmax, u: np.ndarray, V: np.ndarray, t: np.ndarray, pooled: int) -> np.ndarray:
        """The log probabilities (rows, classes) of rounds that have seen `t` rows, `pooled` to a mean."""
        raise NotImplementedError

    def _anchor(self, family: Softmax, u: np.ndarray, V: np.ndarray, label: int) -> np.ndarray:
        """The predictor at which one row's loss is expanded."""
        raise NotImplementedError

    def _play(self, problem: Problem, B: float, R: float) -> tuple[Quadratics, np.ndarray]:
        family, (n, d) = Softmax(len(self.classes_)), problem.Z.shape
        K, beta = family.outputs, flattening(B, R, family.n_classes)
        root, centres = np.eye(d * K) * (B / math.sqrt(2)), np.zeros((n + 1, d, K))
        falls, u, V = np.empty((n, K, d * K)), np.empty((n, K)), np.empty((n, K, K))
        for t, (z, label) in enumerate(zip(problem.Z, problem.y, strict=True)):
            inner = (z @ root.reshape(d, -1)).reshape(K, -1)
            u[t], V[t] = z @ centres[t], inner @ inner.T
            eta = self._anchor(family, u[t], V[t], label)
            curvature = beta * family.curvature(eta)
            pull = family.gradient(eta, label) + curvature @ (eta - u[t])
            pull = np.linalg.solve(np.eye(K) + curvature @ V[t], pull)
            centres[t + 1] = centres[t] + (root @ (pull @ inner)).reshape(d, K)
            values, vectors = np.linalg.eigh(curvature)
            for k in range(K):
                inner = np.outer(z, vectors[:, k]).ravel() @ root
                falls[t, k] = rank_one.absorb(root, inner, max(values[k], 0.0))
        played = self._law(family, u, V, np.arange(n), 1)[np.arange(n), problem.y]
        return Quadratics(centres, falls.reshape(n, K, d, K), root.reshape(d, K, -1)), played

    def _predict(self, X: np.ndarray) -> Categorical:
        (centres, falls, root), family = self.rounds_, Softmax(len(self.classes_))
        first, K = 0 if self.average else len(falls), family.outputs
        rounds = np.arange(first, len(centres))

        def on_block(block: slice) -> np.ndarray:
            Z = self.design_.matrix(X[block])
            last, fell = np.tensordot(Z, root, 1)[:, None], np.tensordot(Z, falls[first:], (1, 2))
            V = np.concatenate([fell.mT @ fell, last @ last.mT], axis=1)
            V = np.cumsum(V[:, ::-1], axis=1)[:, ::-1]
            u = np.tensordot(Z, centres[first:], (1, 1))
            laws = self._law(
                family, u.reshape(-1, K), V.reshape(-1, K, K), np.tile(rounds, len(Z)), len(rounds)
            )
            return np.logaddexp.reduce(laws.reshape(*u.shape[:2], -1), axis=1) - math.log(len(rounds))

        blocks = row_blocks(len(X), (len(rounds) + len(root)) * K * K, cells=2**16)
        return Categorical(np.concatenate(map_blocks(on_block, blocks)), self.classes_)


@dataclass(eq=False, repr=False)
class FOLKLOREClassifier(_SurrogateClassifier):
    """FOLKLORE (Agarwal, Kale and Zimmert, 2022). The keywords are `AIOLIClassifier`'s.

    With u and V those of the logits, it solves z = u + ½·diag V − V·softmax(z), predicts softmax(z), and
    expands the loss there.
    """

    def _law(self, family: Softmax, u: np.ndarray, V: np.ndarray, t: np.ndarray, pooled: int) -> np.ndarray:
        return family.log_probs(self._solve(family, u, V))

    def _anchor(self, family: Softmax, u: np.ndarray, V: np.ndarray, label: int) -> np.ndarray:
        return self._solve(family, u[None], V[None])[0]

    def _solve(self, family: Softmax, u: np.ndarray, V: np.ndarray) -> np.ndarray:
        diagonal = np.sum(family.contrasts * (V @ family.contrasts), axis=1)
        return balance(family, u + diagonal @ family.contrasts.T, V)


@dataclass(eq=False, repr=False)
class GAFClassifier(_SurrogateClassifier):
    """The Gaussian aggregating forecaster (Jézéquel, Gaillard and Rudi, 2021). The keywords are AIOLI's.

    It predicts the mean softmax of logits that are N(u, V), with the share 1/(t+2)² after t rows spread
    evenly over the classes. It expands the loss at the minimiser of Q plus that loss.
    """

    def _law(self, family: Softmax, u: np.ndarray, V: np.ndarray, t: np.ndarray, pooled: int) -> np.ndarray:
        nodes = normal_nodes(family.outputs).reshape(2, -1, family.outputs)
        pairs = min(max(_POOLED_PAIRS // pooled, _LEAST_PAIRS), nodes.shape[1])

        def on_block(block: slice) -> np.ndarray:
            if family.outputs == 1:
                return logistic_normal(u[block, 0], np.sqrt(V[block, 0, 0]))
            root = np.linalg.cholesky(V[block] + 1e-300 * np.eye(family.outputs))
            own = np.hstack(nodes.take((t[block, None] * pairs + np.arange(pairs)) % nodes.shape[1], axis=1))
            return softmax_normal(family, u[block], root, own)

        blocks = row_blocks(len(u), 128 if family.outputs == 1 else 2 * pairs * family.n_classes)
        plain, share = np.concatenate([on_block(block) for block in blocks]), 1 / (t[:, None] + 2) ** 2
        return np.logaddexp(plain + np.log1p(-share), np.log(share / family.n_classes))

    def _anchor(self, family: Softmax, u: np.ndarray, V: np.ndarray, label: int) -> np.ndarray:
        return balance(family, (u + V @ family.contrasts[:, label])[None], V[None])[0]
