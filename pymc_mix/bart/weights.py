"""`BARTWeights`: the model block's way in."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_mix.bart.encoding import TREES_SUFFIX
from pymc_mix.bart.ops import DrawForest, Forest, ForestWeights
from pymc_mix.bart.precision import precision_weights
from pymc_mix.bart.prior import forest_prior
from pymc_mix.graphs import interpret
from pymc_mix.inputs import as_coordinate, as_count, as_matrix, labels_of, require_positive


def _data(name: str, given: Any, model: pm.Model) -> tuple[TensorVariable, np.ndarray]:
    """Return an argument as a matrix in the graph, and its checked value now."""
    if not isinstance(given, Variable):
        value = as_matrix(name, given)
        # Were it a constant, a model rebuilt on new inputs would copy w from the old result.
        return pytensor.shared(value, shape=value.shape), value
    tensor = pt.as_tensor(given, allow_xtensor_conversion=True)
    if random := set(ancestors([tensor])) & set(model.basic_RVs):
        raise ValueError(f"{name} depends on the random variable {random.pop()}; it must be data.")
    value = as_matrix(name, interpret([], tensor)())
    return tensor[:, None] if tensor.ndim == 1 else tensor, value


def _dims(
    name: str, dims: Any, X: Any, model_sd: Any, shape: tuple[int, int], model: pm.Model
) -> tuple[str | None, ...]:
    """Check the dimensions of w, and give the model any coordinates that the data carry."""
    dims = [None, None] if dims is None else [dims] if isinstance(dims, str) else list(dims)
    if len(dims) != 2:
        raise ValueError(f"dims must name two dimensions, the rows and the simulators, not {dims}.")
    indexed = all(isinstance(table, pd.DataFrame | pd.Series) for table in (X, model_sd))
    if indexed and not X.index.equals(model_sd.index):
        raise ValueError("X and model_sd have different indexes; use model_sd.loc[X.index].")
    for axis, labels in enumerate([labels_of(X, 0), labels_of(model_sd, 1)]):
        if dims[axis] is None and labels is not None:
            dims[axis] = model.name_for(f"{name}_{('row', 'model')[axis]}")
        dim = dims[axis]
        if dim in model.dim_lengths:
            length = int(interpret([], model.dim_lengths[dim])())
            if length != shape[axis]:
                raise ValueError(f"{name} has shape {shape}, but dimension {dim!r} has {length}.")
        elif dim is not None:
            model.add_coord(
                dim, None if labels is None else as_coordinate(labels), length=shape[axis]
            )
    return tuple(dims)


def BARTWeights(
    name: str,
    X: Any,
    n_models: int | None = None,
    *,
    model_sd: Any = None,
    m: int = 20,
    k: float | None = None,
    split: Literal["soft", "hard"] = "soft",
    alpha: float = 0.95,
    beta: float = 2.0,
    max_depth: int | None = None,
    min_leaf: int = 1,
    n_cuts: int = 100,
    bounds: Any = None,
    bandwidth: float = 0.065,
    sparse: bool | None = None,
    max_nodes: int | None = None,
    dims: Sequence[str | None] | None = None,
) -> TensorVariable:
    """Weights for mixing simulators that vary with the inputs, as a sum of trees.

    The weights need not be positive or sum to one. ``split="hard"`` with a given `k` is the model
    of Yannotty, Santner, Furnstahl and Pratola (Technometrics, 2024). The forest itself is the
    free variable ``name + "_trees"``, which a result needs in order to predict.

    Parameters
    ----------
    name : str
    X : array-like or pm.Data, shape (n, p) or (n,)
        The inputs. Their ranges now fix where the prior can cut.
    n_models : int
        The number of simulators, K. It may be left out if `model_sd` is given.
    model_sd : array-like or pm.Data, shape (n, K), optional
        Each simulator's own error sd, which centres the weights on the precision weights.
        Without it they centre on 1/K. To predict with soft splits, set it along with `X`.
    m : int
        The number of trees.
    k : float, optional
        Fixes the prior sd of a leaf at 1/(2k sqrt(m)), or 1/(2km) with `model_sd`. Left out, the
        scales of the weights' sum and of their differences are learned.
    split : {"soft", "hard"}
        Soft splits give smooth weights, hard ones piecewise constant weights.
    alpha, beta : float
        A node at depth d splits with prior probability ``alpha * (1 + d) ** -beta``.
    max_depth : int, optional
        Nodes at this depth are leaves. The root has depth 0.
    min_leaf : int
        The fewest rows of `X` in a leaf of a hard tree. Soft trees ignore it.
    n_cuts : int
        The number of evenly spaced cuts on each input.
    bounds : array-like, shape (2,) or (p, 2), optional
        The (low, high) range that the cuts divide, if not that of `X`.
    bandwidth : float
        The prior mean width of a soft split, as a share of the input's range.
    sparse : bool, optional
        Whether to learn which inputs matter. The default is to do so unless `k` is given.
    max_nodes : int, optional
        Room for the nodes of all trees. The default is ample, and sampling warns if it is not.
    dims : pair of str, optional
        Names for the rows and the simulators.

    Returns
    -------
    TensorVariable, shape (n, K)
        A deterministic of the model.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_mix as mix
    >>> x = np.linspace(0, 1, 30)
    >>> F = np.column_stack([x, 1 - x])  # each simulator's output
    >>> with pm.Model():
    ...     w = mix.BARTWeights("w", x, n_models=2)
    ...     _ = pm.Normal("y", (w * F).sum(-1), 0.02, observed=F.max(1))
    ...     idata = pm.sample(200, tune=200, chains=1, random_seed=1, quiet=True)
    >>> idata.posterior["w"].shape
    (1, 200, 30, 2)
    """
    model = pm.modelcontext(None)
    X_tensor, X_value = _data("X", X, model)
    if model_sd is None:
        if n_models is None:
            raise TypeError("BARTWeights needs n_models, the number of simulators.")
        sd_value, mixed_sd = np.empty((0, 0)), None
    else:
        sd_tensor, sd_value = _data("model_sd", model_sd, model)
        require_positive("model_sd", sd_value)
        mixed_sd = precision_weights(sd_value)[1]
    K = sd_value.shape[1] if n_models is None else as_count("n_models", n_models, 1)
    shape = (len(X_value), K)
    if model_sd is not None and sd_value.shape != shape:
        raise ValueError(
            f"model_sd has shape {sd_value.shape}; it needs a row for each row of X and a column "
            f"for each simulator: {shape}."
        )
    prior = forest_prior(
        X_value,
        K,
        mixed_sd,
        m=m,
        k=k,
        split=split,
        alpha=alpha,
        beta=beta,
        max_depth=max_depth,
        min_leaf=min_leaf,
        n_cuts=n_cuts,
        bounds=bounds,
        bandwidth=bandwidth,
        sparse=sparse,
        max_nodes=max_nodes,
    )
    all_dims = _dims(name, dims, X, model_sd, shape, model)
    trees = Forest(name + TREES_SUFFIX, DrawForest(prior, X_value, sd_value))
    if model_sd is None:
        sd_tensor = pt.as_tensor(sd_value)
    w = ForestWeights(K)(trees, X_tensor, sd_tensor)
    return pm.Deterministic(name, w, dims=all_dims if any(all_dims) else None)
