"""Look at the posteriors ρ̂ᵢ of a fitted mixture: one in ArviZ's data type, or the whole path in xarray."""

import zlib
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmix.posteriors.path import bridge_prefixes, cumulative_loss, spaced_prefixes, summarise_predictives
from bayesmix.sampler.chains import MAX_RHAT, MIN_ESS, sample_path, sample_posterior
from bayesmix.sampler.checks import rhat_and_ess
from bayesmix.sampler.sampling import WeightedDraws
from bayesmix.sampler.target import Target
from condmodel.errors import FitError, InputError
from condmodel.prefixes import generator

if TYPE_CHECKING:
    import xarray

MAX_VALUES = 250_000_000  # in one array of draws
_CHECKED_VALUES = 200

# For each variable, the names of its own axes and its draws.
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Posteriors:
    """The methods that open a fitted mixture up. A subclass says how draws z read in the user's terms."""

    target_: Target
    order_: np.ndarray
    mixture_: WeightedDraws
    sampler: str

    def predictive(self, X: ArrayLike, z: np.ndarray, weights: np.ndarray, offset: Any = None) -> Any:
        """The law of y under other draws of the sampler, (draws, dim), with weights that sum to 1."""
        raise NotImplementedError

    def _variables(self, z: np.ndarray, rng: np.random.Generator) -> tuple[Variables, dict[str, Any]]:
        """The parameters at z of shape (..., dim), and the labels of their axes."""
        raise NotImplementedError

    def _log_lik(self, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log likelihood of these training rows under each draw, (draws, rows)."""
        raise NotImplementedError

    def _simulate(self, z: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New responses at these training rows under each draw, (draws, rows), in the user's terms."""
        raise NotImplementedError

    def _row_axis(self) -> str:
        return "row"

    def _observed(self) -> tuple[str, np.ndarray]:
        """The response's name, and its training values as the user gave them."""
        raise NotImplementedError

    def _check_prefix(self, i: Any) -> int:
        n = self.target_.n
        if not isinstance(i, Integral) or isinstance(i, bool) or not 0 <= int(i) <= n:
            raise InputError(f"A prefix must be a whole number from 0 (the prior) to {n}, not {i!r}.")
        return int(i)

    def _first_prefix(self) -> int:
        """Where a path begins unless told."""
        return 0

    def _rng(self, random_state: Any, i: int) -> np.random.Generator:
        """By default the fit fixes the seed, so asking twice gives the same draws."""
        check_is_fitted(self)
        fixed = [zlib.crc32(repr(self.mixture_.diagnostics).encode()), i]
        return generator(fixed if random_state is None else random_state)

    def posterior(
        self,
        i: int | None = None,
        draws: int = 1000,
        log_likelihood: bool = True,
        random_state: Any = None,
        predictive: bool | None = None,
    ) -> Any:
        """ρ̂ᵢ, the posterior given the rows `order_[:i]`, in the installed ArviZ's own data type.

        Four new NUTS chains run until R-hat is under 1.01 and the bulk ESS is 1,000, or FitError is raised.

        The result is an `InferenceData` under ArviZ 0.23 and a `DataTree` under ArviZ 1, with these groups:

        - `posterior`: `coef` along `feature`, in your units and names; `intercept`; and `sigma` if it is
          sampled. Two classes give the log odds of `classes_[1]`. More have an axis `label`, along which they
          sum to zero. A kernel fit has `latent`, the predictor at each training row.
        - `sample_stats`: `diverging`, `energy`, `lp`, `acceptance_rate`, `n_steps`, `tree_depth`,
          `step_size`.
        - `log_likelihood`: `y` along `row`, in the order of the training data, whose positions are its
          labels. Each term is times its row's weight.
        - `posterior_predictive`, `prior` and `prior_predictive`, at the same rows.
        - `observed_data`: `y` as it was given, less any offset of the Gaussian model.

        A second i compiles nothing. An array holds at most 250 million numbers, so past 62,500 rows pass
        `log_likelihood=False`.

        Args:
            i: From 0, the prior, to n. None is n.
            draws: The least number of draws in each chain.
            log_likelihood: Include the pointwise log likelihood, which `az.loo` needs.
            random_state: A seed. None takes one from the fit.
            predictive: Include the prior and both predictive groups. None follows `log_likelihood`.
        """
        check_is_fitted(self)
        predictive = log_likelihood if predictive is None else predictive
        i = self._check_prefix(self.target_.n if i is None else i)
        rng, draws = self._rng(random_state, i), _check_draws(draws, 4 * self.target_.dim)
        if (log_likelihood or predictive) and 4 * draws * i > MAX_VALUES:
            raise InputError(f"The log likelihood of {i:,} rows is too large. Pass log_likelihood=False.")
        for factor in (1, 4):
            chains = sample_posterior(self.target_, self.order_, i, rng, factor * draws)
            variables, coords = self._variables(chains.z, rng)
            rhat, ess = rhat_and_ess(_varying(variables))
            if rhat < MAX_RHAT and ess >= MIN_ESS:
                break
        else:
            raise FitError(
                f"The chains on prefix {i} do not mix: R-hat is {rhat:.3f}, and the ESS {ess:.0f}."
            )
        # ArviZ pairs the rows of two posteriors by position, so they go in the order of the training data.
        rows, (name, y) = np.sort(self.order_[:i]), self._observed()
        lead = {"chain": np.arange(4), "draw": np.arange(chains.z.shape[1])}
        axis = self._row_axis()

        def by_row(lead: dict[str, Any], table: np.ndarray) -> "xarray.Dataset":
            return _dataset(lead, {name: ((axis,), table.reshape(*map(len, lead.values()), i))}, {axis: rows})

        z = chains.z.reshape(-1, self.target_.dim)
        groups = {
            "posterior": _dataset(lead, variables, coords),
            "sample_stats": _dataset(lead, {key: ((), value) for key, value in chains.stats.items()}, {}),
            "observed_data": by_row({}, y[rows]),
        }
        if log_likelihood:
            groups["log_likelihood"] = by_row(lead, self._log_lik(z, rows))
        if predictive:
            groups["posterior_predictive"] = by_row(lead, self._simulate(z, rows, rng))
        if predictive and not self._first_prefix():
            prior = sample_path(self.target_, self.order_, np.zeros(1, int), rng, draws)[:, :draws]
            lead = {"chain": np.arange(1), "draw": np.arange(draws)}
            groups["prior"] = _dataset(lead, *self._variables(prior, rng))
            groups["prior_predictive"] = by_row(lead, self._simulate(prior[0], rows, rng))
        groups["posterior"].attrs["prefix"] = i
        return _for_arviz(groups)

    def path(
        self,
        X: ArrayLike | None = None,
        prefixes: ArrayLike | None = None,
        draws: int = 400,
        random_state: Any = None,
        offset: ArrayLike | None = None,
    ) -> "xarray.Dataset":
        """Draws of many posteriors at once, along the dimensions `prefix` and `draw`.

        Args:
            X: Queries. Each posterior's predictive there is added, along `query`: `predictive_probability`
                for classes, else `predictive_mean` and `predictive_quantile`.
            prefixes: The values of i. None takes about 40, closer together where i is small.
            draws: The number of draws of each posterior.
            random_state: A seed. None takes one from the fit.
            offset: That of the queries, if the fit had one.
        """
        rng = self._rng(random_state, 0)
        given = spaced_prefixes(self._first_prefix(), self.target_.n) if prefixes is None else prefixes
        chosen = np.unique([self._check_prefix(i) for i in np.ravel(given).tolist()])
        if not len(chosen):
            raise InputError("prefixes is empty. Pass None for the whole path.")
        draws = _check_draws(draws, len(chosen) * self.target_.dim)
        z = sample_path(self.target_, self.order_, chosen, rng, draws, self.sampler)
        z = z[:, np.arange(draws) * z.shape[1] // draws]
        path = _dataset({"prefix": chosen, "draw": np.arange(draws)}, *self._variables(z, rng))
        if X is None:
            return path
        laws = [self.predictive(X, each, np.full(draws, 1 / draws), offset) for each in z]
        return path.merge(
            _dataset({"prefix": chosen}, *summarise_predictives(laws)), join="exact", compat="equals"
        )

    def regret(self, draws: int = 400, random_state: Any = None) -> "xarray.Dataset":
        """The log loss of predicting each row from the posterior before it, summed, along `prefix`.

        `log_loss` is that sum, which is minus the log evidence, and `log_loss_se` its Monte Carlo error.
        `regret` takes from it the loss of one fixed parameter, the mean of the last posterior in the
        sampler's coordinates, whose norm is the attribute `comparator_norm`.

        It bridges between neighbouring posteriors, so its cost grows with d log n posteriors, not with n.
        """
        rng = self._rng(random_state, 0)
        prefixes = bridge_prefixes(self._check_prefix(0), self.target_.n, self.target_.d)
        draws = _check_draws(draws, len(prefixes) * self.target_.dim)
        z = sample_path(self.target_, self.order_, prefixes, rng, draws, self.sampler)
        loss, error = cumulative_loss(lambda z, rows: self._log_lik(z, self.order_[rows]), z, prefixes)
        best = z[-1].mean(axis=0)
        fixed = np.append(0, -self._log_lik(best[None], self.order_).cumsum())[prefixes]
        columns = {"log_loss": loss, "log_loss_se": error, "regret": loss - fixed}
        table = _dataset({"prefix": prefixes}, {name: ((), value) for name, value in columns.items()}, {})
        return table.assign_attrs(comparator_norm=float(np.linalg.norm(best)))


def _check_draws(draws: Any, size: int) -> int:
    most = MAX_VALUES // size
    if not isinstance(draws, Integral) or not 8 <= int(draws) <= most:
        raise InputError(f"draws must be a whole number from 8 to {most:,}, not {draws!r}.")
    return int(draws)


def _varying(variables: Variables) -> np.ndarray:
    """The entries of the variables that are neither fixed nor discrete, as (chain, draw, entry)."""
    flat = [value.reshape(*value.shape[:2], -1)[..., :_CHECKED_VALUES] for _, value in variables.values()]
    entries = np.concatenate(flat, axis=2)
    ordered = np.sort(entries.reshape(-1, entries.shape[2]), axis=0)
    return entries[..., np.mean(ordered[1:] > ordered[:-1], axis=0) > 0.2]


def _dataset(lead: dict[str, np.ndarray], variables: Variables, coords: dict[str, Any]) -> "xarray.Dataset":
    import xarray

    named = {name: ((*lead, *axes), value) for name, (axes, value) in variables.items()}
    return xarray.Dataset(named, coords=lead | coords)


def _for_arviz(groups: dict[str, Any]) -> Any:
    """ArviZ 1 works on a DataTree, and ArviZ 0.23 on its own InferenceData."""
    import arviz
    import xarray

    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)
