"""The one compiled sampler: NumPyro's NUTS transition, for a batch of chains that see different rows.

`build_tree` is the transition that NumPyro's `NUTS` class makes. It is called directly so that the length
of the warm-up, the number of draws and the depth of the trees are run-time values, which compile nothing.

One compiled program serves every prefix and every setting. It is compiled again for another model or number
of classes, when the columns pass 8, 24 or 56 (then every 25% more), or, but for the Gaussian model, when the
rows pass 256, 2,048, 16,384 or 131,072.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy, velocity_verlet

from bayesmix.sampler.potential import energy_and_gradient
from bayesmix.sampler.splitmix import SPLITMIX
from bayesmix.sampler.target import Frames
from condmodel.families import Array

SEGMENT = 16  # the most transitions that one call records
GROUP = 8  # this many neighbouring chains share a step size
MAX_DEPTH = 10
MAX_STEP = 0.85  # three such steps carry a standard normal to a nearly independent point
STATS = ("lp", "energy", "diverging", "acceptance_rate", "n_steps", "tree_depth")


class Transitions(NamedTuple):
    """`warmup` transitions that adapt the step size towards `accept`, then `draws` recorded ones.

    A tree stops at a U-turn, or once its last doubling is as long as `reach`.
    """

    warmup: Array
    draws: Array
    accept: Array
    reach: Array


class Lanes(NamedTuple):
    """The chains of a batch. Those with equal `seed` use the same random numbers."""

    frames: Frames
    seen: Array
    seed: Array
    u: Array
    step: Array


def advance(
    density: Any,
    warp: Callable[..., tuple[Array, Array]] | None,
    guarded: bool,
    constants: Any,
    blocks: tuple[Array, ...],
    used: Array,
    live: Array,
    lanes: Lanes,
    schedule: Transitions,
) -> tuple[Array, Array, Array, Array]:
    """Return the last u and ∇U, the step sizes, and a record (SEGMENT, chains, ·) of u, z and `STATS`.

    `live` is 0 on the padding of u, which then gets no momentum and stays at 0. A summarised target has no
    `blocks`.
    """

    def place(frames: Frames, u: Array) -> tuple[Array, Array]:
        v = frames.centre + frames.factor @ u
        return (v, jnp.zeros(())) if warp is None else warp(v, frames.extra, constants)

    def transition(
        frames: Frames,
        seen: Array,
        seed: Array,
        state: tuple[Array, ...],
        step: Array,
        depth: Array,
        t: Array,
    ) -> tuple[tuple[Array, ...], Array]:
        def energy(z: Array) -> Array:
            if not blocks:
                return -density.log_prior(z, constants) - density.log_lik(z, frames.extra, constants)
            return _with_gradient(
                partial(energy_and_gradient, density, guarded, constants, blocks, seen, used)
            )(z)

        def potential(u: Array) -> Array:
            z, log_det = place(frames, u)
            return energy(z) - log_det

        key = jax.random.fold_in(jax.random.key(seed, impl=SPLITMIX), t)
        momentum_key, tree_key = jax.random.split(key)
        u, value, gradient = state
        momentum = live * jax.random.normal(momentum_key, u.shape, jnp.float32)
        tree = build_tree(
            velocity_verlet(potential, euclidean_kinetic_energy)[1],
            euclidean_kinetic_energy,
            IntegratorState(u, momentum, value, gradient),
            np.ones(len(u)),
            step,
            tree_key,
            max_tree_depth=(depth, MAX_DEPTH),
        )
        z, log_det = place(frames, tree.z_proposal)
        accept = tree.sum_accept_probs / tree.num_proposals
        lp = -tree.z_proposal_pe - log_det
        stats = jnp.stack(
            [lp, tree.z_proposal_energy, tree.diverging, accept, tree.num_proposals, tree.depth]
        )
        return (tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad), jnp.hstack(
            [tree.z_proposal, z, stats]
        )

    def iterate(t: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, step, brake, record = carry
        # Transition 0 has one step of size 0. It evaluates the start, without a second copy of the model.
        depth = jnp.where(t > 0, jnp.clip(jnp.ceil(jnp.log2(schedule.reach / step)) + 1, 2, MAX_DEPTH), 1)
        each = jax.vmap(partial(transition, t=t))
        state, row = each(lanes.frames, lanes.seen, lanes.seed, state, step * brake, depth)
        accept = row[:, STATS.index("acceptance_rate") - len(STATS)]
        adapting = (t > 0) & (t <= schedule.warmup)
        shared = accept.reshape(-1, min(GROUP, len(step))).mean(axis=1)
        change = jnp.exp(adapting * 2 / jnp.sqrt(t + 1.0) * (shared - schedule.accept))
        step = jnp.minimum(step * change.repeat(len(step) // len(change)), MAX_STEP)
        # A chain that starts inside a wall accepts nothing. It alone takes shorter steps until it is out.
        brake = jnp.where(accept < 0.02, brake / 4, jnp.minimum(2 * brake, 1))
        brake = jnp.where(adapting & (t < schedule.warmup), brake, 1)
        slot = jnp.maximum(t - schedule.warmup - 1, 0)
        record = jax.lax.dynamic_update_index_in_dim(record, row, slot, 0, allow_negative_indices=False)
        return state, step, brake, record

    chains, width = lanes.u.shape
    unevaluated = (lanes.u, jnp.full(chains, 1e300), jnp.zeros_like(lanes.u))
    carry = (unevaluated, lanes.step, jnp.zeros(chains), jnp.zeros((SEGMENT, chains, 2 * width + len(STATS))))
    state, step, _, record = jax.lax.fori_loop(0, 1 + schedule.warmup + schedule.draws, iterate, carry)
    return state[0], state[2], step, record


def _with_gradient(value_and_gradient: Callable[[Array], tuple[Array, Array]]) -> Callable[[Array], Array]:
    """The value as a function that JAX can differentiate, though it loops a run-time number of times."""
    function = jax.custom_vjp(lambda z: value_and_gradient(z)[0])
    function.defvjp(value_and_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    return function
