"""Class probabilities of weighted draws of θ: matrix products, in blocks of queries."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from condmodel.blocks import map_blocks, row_blocks

# Probabilities are kept above e^−range, where arithmetic is fast and nothing overflows.
_RANGE = {np.float32: 80, np.float64: 700}
_EXACT_ABOVE = 1e-280


def class_probabilities(
    family: Any, Z: np.ndarray, theta: np.ndarray, dtype: Any, offset: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each class, its probability under each of the draws `theta` (draws, d, K): (rows, draws)."""
    if family.outputs == 1:
        odds = (Z @ theta[..., 0].T).astype(dtype, copy=False)
        if offset is not None:
            odds += offset[:, None]
        np.exp(np.clip(odds, -_RANGE[dtype], _RANGE[dtype], out=odds), out=odds)
        first = odds + 1
        np.reciprocal(first, out=first)
        return [first, np.multiply(odds, first, out=odds)]
    eta = Z @ theta.transpose(2, 1, 0)
    logits = np.tensordot(family.contrasts.T, eta, 1)
    logits -= logits.max(axis=0)
    odds = np.exp(np.maximum(logits, -_RANGE[dtype], dtype=dtype))
    odds /= odds.sum(axis=0)
    return list(odds)


def class_log_probs(
    family: Any,
    Z: np.ndarray,
    theta: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray | None = None,
) -> np.ndarray:
    """log Σⱼ weightⱼ P(class | Z, θⱼ), of shape (rows, classes)."""
    theta = np.ascontiguousarray(theta.transpose(2, 1, 0)).transpose(2, 1, 0)

    def on_block(block: slice) -> np.ndarray:
        rows, shift = Z[block], None if offset is None else offset[block]
        probs = np.column_stack(
            [each @ weights for each in class_probabilities(family, rows, theta, np.float64, shift)]
        )
        log_probs = np.log(probs / probs.sum(axis=1, keepdims=True))
        # Far queries can be less likely than a float64 can hold: average those in log space.
        far = probs.min(axis=1) < _EXACT_ABOVE
        if far.any():
            eta = rows[far] @ theta + (0 if shift is None else shift[far, None])
            log_probs[far] = logsumexp(family.log_probs(eta), axis=0, b=weights[:, None, None])
        return log_probs

    width = len(weights) * family.outputs
    return np.concatenate(map_blocks(on_block, row_blocks(len(Z), width, cells=max(2**15, 16 * width))))
