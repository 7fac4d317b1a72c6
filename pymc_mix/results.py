"""Reading draws out of a result."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_mix.inputs import as_count

_SEARCHED = ("predictions", "posterior_predictive", "posterior", "prior")


def groups_of(result: Any) -> dict[str, xr.Dataset]:
    """Return the groups of a result."""
    if not isinstance(result, xr.DataTree):
        kind = type(result).__name__
        raise TypeError(
            f"Pass a whole result from PyMC, which is an xarray.DataTree, not a {kind}."
        )
    return {name: group.to_dataset() for name, group in result.children.items()}


def draws_of(result: Any, name: str, group: str | None, ndim: int) -> tuple[str, xr.DataArray]:
    """Return the first group that has a variable, and the variable with all its draws in front."""
    groups, searched = groups_of(result), _SEARCHED if group is None else [group]
    group = next((g for g in searched if name in groups.get(g, ())), None)
    if group is None:
        raise ValueError(
            f"The result has no {name!r} in {' or '.join(searched)}; check var_name and group."
        )
    draws = groups[group][name]
    draws = draws.stack(
        __draws=[d for d in ("chain", "draw", "sample") if d in draws.dims], create_index=False
    )
    if draws.ndim != ndim + 1:
        raise ValueError(
            f"{name} has shape {draws.shape[:-1]}, but this plot needs {ndim} dimensions."
        )
    return group, draws.transpose("__draws", ...)


def thinned[Draws: (xr.Dataset, xr.DataArray)](values: Draws, draws: int) -> Draws:
    """Keep about this many draws in all, evenly spaced along each chain."""
    values = values.expand_dims([dim for dim in ("chain", "draw") if dim not in values.dims])
    each = min(-(-as_count("draws", draws, 1) // values.sizes["chain"]), values.sizes["draw"])
    return values.isel(draw=np.arange(each) * values.sizes["draw"] // each)
