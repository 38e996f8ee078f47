"""SMP exactly as (33) and (34) define it, sharing no code with the product: one refit a query and label.

Each class has its own coefficient vector, a column of W, and the penalty is 2λ‖W‖².
"""

import numpy as np
from scipy.special import log_softmax


def refit(X: np.ndarray, y: np.ndarray, n_classes: int, lam: float) -> np.ndarray:
    """The minimiser of the mean loss plus the penalty, by Newton's method with halving."""
    (rows, d), observed = X.shape, np.eye(n_classes)[y]
    ridge = 4 * rows * lam
    # The loss ignores a shift common to all classes. This term holds that shift at zero, where ridge puts it.
    centring = np.kron(np.diag(np.sum(X**2, axis=0)), np.ones((n_classes, n_classes))) * 1e-6

    def objective(W: np.ndarray) -> float:
        return ridge / 2 * np.sum(W**2) - np.sum(observed * log_softmax(X @ W, axis=1))

    W = np.zeros((d, n_classes))
    for _ in range(300):
        p = np.exp(log_softmax(X @ W, axis=1))
        others = p * (1 - observed)
        gradient = (X.T @ (others - observed * others.sum(axis=1, keepdims=True)) + ridge * W).ravel()
        pairs = p[:, :, None] * p[:, None, :] * (1 - np.eye(n_classes))
        curvature = pairs.sum(axis=2)[:, :, None] * np.eye(n_classes) - pairs
        hessian = np.tensordot(X[:, :, None, None] * curvature[:, None], X, (0, 0)).transpose(0, 1, 3, 2)
        hessian = hessian.reshape(W.size, W.size) + ridge * np.eye(W.size) + centring
        step = np.linalg.solve(hessian, gradient).reshape(W.shape)
        if np.abs(X @ step).max() < 1e-9 * (1 + np.abs(X @ W).max() * 1e-3):
            return W - step
        while objective(W - step) > objective(W) * (1 + 1e-11) + 1e-14:
            step /= 2
        W = W - step
    raise AssertionError("The literal refit did not converge.")


def terms(X: np.ndarray, y: np.ndarray, n_classes: int, lam: float, queries: np.ndarray) -> np.ndarray:
    """The logarithms of the numerators of (34), (queries, classes)."""
    table = np.empty((len(queries), n_classes))
    for row, label in np.ndindex(table.shape):
        W = refit(np.vstack([X, queries[row]]), np.append(y, label), n_classes, lam)
        table[row, label] = log_softmax(queries[row] @ W)[label] - 2 * lam * np.sum(W**2)
    return table


def log_probs(X: np.ndarray, y: np.ndarray, n_classes: int, lam: float, queries: np.ndarray) -> np.ndarray:
    return log_softmax(terms(X, y, n_classes, lam, queries), axis=1)
