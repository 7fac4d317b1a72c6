"""Finding the forests in a result."""

from typing import Any

import xarray as xr

from pymc_mix.bart.encoding import N_PROBES, TREES_SUFFIX


def groups_of(result: Any) -> dict[str, xr.Dataset]:
    """Return the groups of a result."""
    if not isinstance(result, xr.DataTree):
        kind = type(result).__name__
        raise TypeError(
            f"Pass a whole result from PyMC, which is an xarray.DataTree, not a {kind}."
        )
    return {name: group.to_dataset() for name, group in result.children.items()}


def stored_forests(result: Any) -> dict[str, xr.DataArray]:
    """Return each forest's draws by the name of its weights. Refuse a result that has none."""
    forests = {
        name.removesuffix(TREES_SUFFIX): draws
        for name, draws in groups_of(result).get("posterior", xr.Dataset()).items()
        if isinstance(name, str)
        and name.endswith(TREES_SUFFIX)
        and draws.sizes.get(f"{name}_dim_0", 0) > N_PROBES
    }
    if not forests:
        raise ValueError(
            "The result has no trees in its posterior, so PyMC would predict from the prior. "
            f"Keep the variable that ends in {TREES_SUFFIX!r}, such as 'w{TREES_SUFFIX}', in "
            "var_names and when you save."
        )
    return forests
