"""Predicting with the uncertainty of an emulator's hyperparameters included."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from pymc_mix.ope.emulator import OuterProductEmulator
from pymc_mix.results import groups_of, new_result, thinned


def predict_averaged(
    idata: xr.DataTree,
    emulator_at: Callable[[dict[str, np.ndarray]], OuterProductEmulator],
    R: Any,
    *,
    draws: int = 100,
    random_seed: Any = None,
    **where: Any,
) -> xr.DataTree:
    """Average an emulator's predictions over posterior draws of its hyperparameters.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a model with an `OPE` in it.
    emulator_at : callable
        Takes one draw, as a dict of arrays by name, and returns the adjusted emulator.
    R
        The runs to predict.
    draws : int
        About how many draws to use, evenly spaced.
    random_seed
    **where
        ``outputs`` or ``output_locations``, as for `OuterProductEmulator.predict`.

    Returns
    -------
    xarray.DataTree
        Group ``moments`` has the mixture's ``mu`` and ``variance``. Group ``predictions`` has
        ``y``, drawn jointly once for each draw used.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_mix as mix, xarray as xr
    >>> x, prior = np.linspace(0, 1, 8), mix.NIG(np.zeros(1), np.eye(1), 2, 2)
    >>> def emulator_at(draw):
    ...     kernel = pm.gp.cov.Matern52(1, draw["ls"])
    ...     ope = mix.OuterProductEmulator(np.ones_like, kernel, np.ones(2), np.eye(2), prior)
    ...     return ope.adjust(x, np.outer(x, [1, 2]))
    >>> posterior = xr.Dataset({"ls": (("chain", "draw"), [[1.0, 2.0, 3.0]])})
    >>> idata = xr.DataTree.from_dict({"posterior": posterior})
    >>> mix.predict_averaged(idata, emulator_at, [0.5])["moments"]["mu"].values.round(2)
    array([[0.5, 1. ]])
    """
    if (posterior := groups_of(idata).get("posterior")) is None:
        raise ValueError("The result has no posterior; pass what pm.sample returned.")
    posterior = thinned(posterior, draws).transpose("chain", "draw", ...)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    rng, ys, mean, scatter = np.random.default_rng(random_seed), [], 0.0, 0.0
    for count, at in enumerate(np.ndindex(shape), 1):
        emulator = emulator_at({str(name): x.to_numpy()[at] for name, x in posterior.items()})
        if not isinstance(emulator, OuterProductEmulator):
            raise TypeError(
                f"emulator_at must return an emulator, not a {type(emulator).__name__}."
            )
        moments = groups_of(emulator.predict(R, **where))["moments"]
        change = moments["mu"].to_numpy() - mean  # Welford's running mean and scatter
        mean = mean + change / count
        scatter = scatter + moments["variance"].to_numpy() + change**2 * (count - 1) / count
        drawn = groups_of(emulator.sample(R, 1, random_seed=rng, **where))["predictions"]
        ys.append(drawn["y"].to_numpy())
    like = moments["mu"]
    averaged = xr.Dataset({"mu": like.copy(data=mean), "variance": like.copy(data=scatter / count)})
    y = ("chain", "draw", *like.dims), np.reshape(ys, (*shape, *like.shape))
    coords: Any = {**like.coords, **{dim: posterior[dim].to_numpy() for dim in ("chain", "draw")}}
    return new_result({"moments": averaged, "predictions": xr.Dataset({"y": y}, coords)})
