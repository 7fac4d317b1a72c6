"""A model as one forest sees it: ``target ~ Normal(sum(design * w[row]), sd)``."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from pymc_mix.bart.discrepancy import Discrepancy, linear_normals
from pymc_mix.bart.observations import Observations
from pymc_mix.bart.terms import Term, normal_terms, other_logps
from pymc_mix.graphs import Point, PointFunction, interpret, read_by
from pymc_mix.inputs import as_matrix

MAX_PARTNER_SIZE = 8
MAX_PARTNERS_TOTAL = 16


class Linear(NamedTuple):
    """The likelihood at one value of the model's other variables."""

    target: np.ndarray  # (observations,)
    design: np.ndarray  # (K, observations)
    sd: np.ndarray  # (observations,)
    rest: np.ndarray  # () the other terms of the log density that involve the partners


class Data(NamedTuple):
    """The forest's inputs as they stand, and the row of them behind each observation."""

    X: np.ndarray
    model_sd: np.ndarray
    observed: np.ndarray


def _linear_graphs(w: Variable, terms: list[Term]) -> list[Variable]:
    """Return the target, design and sd of all terms, end to end."""
    n_rows, n_models = w.owner.inputs[1].shape[0], w.owner.op.n_models

    def joined(part: str, weights: np.ndarray) -> Variable:
        pieces = [pt.second(term.y, getattr(term, part)).ravel() for term in terms]
        graph = pt.concatenate(pieces or [pt.zeros(0)]).astype("float64")
        return graph_replace(graph, {w: pt.alloc(weights, n_rows, n_models)}, strict=False)

    zero = np.zeros(n_models)
    offset = joined("mean", zero)
    design = pt.stack([joined("mean", unit) - offset for unit in np.eye(n_models)])
    return [joined("y", zero) - offset, design, joined("sd", zero)]


def _small_continuous(model: pm.Model, variables: list[Variable], point: Point) -> list[Variable]:
    chosen, total = [], 0
    for var in sorted(variables, key=lambda var: point[var.name].size):
        size = point[var.name].size  # a forest is always too large
        fits = 0 < size <= min(MAX_PARTNER_SIZE, MAX_PARTNERS_TOTAL - total)
        if fits and var in model.continuous_value_vars:
            chosen.append(var)
            total += size
    return chosen


class Likelihood:
    """Evaluates `Linear` at any point, computing again only what depends on the point.

    `partners` are the small continuous variables in the likelihood, such as a noise sd, an offset
    or a simulator's parameter. `discrepancy` draws the large ones that are Normal and linear. If
    `joint` is false there are none of either.
    """

    def __init__(
        self, model: pm.Model, trees: Variable, point: Point, joint: bool, compile_kwargs: dict
    ) -> None:
        w, terms = normal_terms(model, trees)
        forest = model.rvs_to_values[trees]
        self._variables = variables = [var for var in model.value_vars if var is not forest]
        self._n_models, self._inputs = w.owner.op.n_models, interpret([], w.owner.inputs[1:])
        self._observations = [Observations(term, w, variables) for term in terms]
        graphs = _linear_graphs(w, terms)
        self._all = interpret(variables, graphs)
        candidates = read_by(graphs, variables) if joint else []
        self.partners = _small_continuous(model, candidates, point)
        large = [var for var in candidates if var not in self.partners]
        others = other_logps(model, terms) if candidates else {}
        self.discrepancy = None
        if linear := linear_normals(model, w, terms, others, large, point):
            self.discrepancy = Discrepancy(model, graphs[0], linear, point, compile_kwargs)
        rest = [logp.sum() for logp in others.values() if read_by([logp], self.partners)]
        graphs.append(pt.add(pt.zeros((), "float64"), *rest))
        self._moving = [i for i, graph in enumerate(graphs) if read_by([graph], variables)]
        if self._moving:
            self._compiled = PointFunction(model, [graphs[i] for i in self._moving], compile_kwargs)

    def load(self, point: Point) -> Data:
        """Read and check the model's data as they are now."""
        X, model_sd = self._inputs()
        X = as_matrix("X", X)
        values = [point[str(var.name)] for var in self._variables]
        rows = [term.rows((len(X), self._n_models), values) for term in self._observations]
        self._fixed = [*(np.array(x, order="C") for x in self._all(*values)), np.zeros(())]
        observed = np.concatenate([np.empty(0, np.int64), *rows])
        return Data(X, np.array(model_sd, float, order="C"), observed)

    def __call__(self, point: Point) -> Linear:
        """Evaluate at a point. `load` must have been called."""
        parts = self._fixed.copy()
        if self._moving:
            for i, value in zip(self._moving, self._compiled(point), strict=True):
                parts[i] = np.array(value, order="C")
        return Linear(*parts)
