"""Random streams named after what they are for, so that adding one changes no other."""

import hashlib
import json

import numpy as np


def entropy(seed: int, *names: str | float) -> int:
    """A 128-bit hash of a seed and names, the same in every process and on every machine."""
    text = json.dumps([seed, *names], default=lambda number: number.item())
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest(), "little")


def rng(seed: int, *names: str | float) -> np.random.Generator:
    """The generator that belongs to a seed and names."""
    return np.random.default_rng(entropy(seed, *names))
