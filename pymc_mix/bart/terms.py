"""Finding the parts of a model that depend on a forest, and refusing those the step cannot move."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph import Constant, Variable, ancestors
from pytensor.graph.traversal import applys_between
from pytensor.tensor import TensorVariable

from pymc_mix.bart.affine import depends
from pymc_mix.bart.ops import ForestWeights
from pymc_mix.inputs import rows_where

_IMPUTED = "_unobserved"


class Term(NamedTuple):
    """``y ~ Normal(mean, sd)``, in terms of the model's value variables."""

    rv: Variable
    y: TensorVariable
    mean: TensorVariable
    sd: TensorVariable


def unsupported(name: object, reason: str) -> ValueError:
    """Return the error for a likelihood that the step would sample wrongly."""
    return ValueError(
        f"BARTStep cannot sample this model: {name} {reason}. The weights may enter only the mean "
        "of a pm.Normal, linearly and row by row, as in pm.Normal('y', (w * F).sum(-1) + offset, "
        "sigma, observed=y)."
    )


def is_plain_normal(model: pm.Model, rv: Variable) -> bool:
    """Tell whether a variable is Normal, with no transform."""
    return isinstance(rv.owner.op, pm.Normal) and model.rvs_to_transforms[rv] is None


def other_logps(model: pm.Model, terms: list[Term]) -> dict[Variable, Variable]:
    """Return the log density of each variable and potential that is not one of `terms`."""
    handled = [term.rv for term in terms]
    parts = [x for x in [*model.basic_RVs, *model.potentials] if x not in handled]
    return dict(zip(parts, model.logp(parts, sum=False), strict=True))


def _refuse_gaps(rv: Variable, model: pm.Model) -> None:
    """PyMC turns NaN observations into a free variable, which would hide a mistake."""
    name = str(rv.name).removesuffix(_IMPUTED)
    if name != rv.name and f"{name}_observed" in model.named_vars:
        masks = [x.data for x in ancestors([rv]) if isinstance(x, Constant)]
        masks = [x for x in masks if isinstance(x, np.ndarray) and x.dtype == bool and x.ndim]
        where = f" at {rows_where(masks[0])}" if masks else ""
        raise ValueError(f"{name} has NaN{where}; drop those rows or fill them.")


def normal_terms(model: pm.Model, trees: Variable) -> tuple[TensorVariable, list[Term]]:
    """Return the weights of the forest `trees`, and the Normal terms that they are the mean of."""
    graphs = [*model.deterministics, *model.basic_RVs, *model.potentials]
    (w,) = {
        node.outputs[0]
        for node in applys_between([], graphs)
        if isinstance(node.op, ForestWeights) and node.inputs[0] is trees
    }
    rvs = [rv for rv in model.basic_RVs if rv is not trees]
    groups = [[model.rvs_to_values[rv], *rv.owner.inputs] for rv in rvs]
    groups += [[potential] for potential in model.potentials]
    w, *flat = model.replace_rvs_by_values([w, *(x for group in groups for x in group)])
    pieces = iter(flat)
    terms = []
    for part, group in zip([*rvs, *model.potentials], groups, strict=True):
        inputs = [next(pieces) for _ in group]
        if not depends(inputs, model.rvs_to_values[trees]):
            continue
        _refuse_gaps(part, model)
        if part in model.potentials:
            raise unsupported(part, "is a Potential that depends on the weights")
        if not is_plain_normal(model, part):
            raise unsupported(part, "depends on the weights and is not a plain Normal")
        y, _rng, _size, mean, sd = inputs
        if depends([y, sd], w):
            raise unsupported(part, "has a sigma or observations that depend on the weights")
        terms.append(Term(part, y, mean, sd))
    return w, terms
