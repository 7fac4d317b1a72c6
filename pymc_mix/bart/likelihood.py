"""A model as one forest sees it: ``target ~ Normal(sum(design * w[row]), sd)``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors, graph_replace

from pymc_mix.bart.affine import NotAffineError, dependent_nodes, operation, reach, rows_read
from pymc_mix.bart.ops import ForestRV
from pymc_mix.bart.terms import Term, normal_terms, unsupported
from pymc_mix.graphs import interpret
from pymc_mix.inputs import as_matrix, require_finite, rows_where

type Point = Mapping[str, np.ndarray]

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


def _describe(operand: Variable) -> str:
    names = [x.name for x in ancestors([operand]) if x.name and x.owner is None]
    return " or ".join(names) or "the array combined with the weights (F)"


class Likelihood:
    """Evaluates `Linear` at any point, computing again only what depends on the point.

    `partners` are the small continuous variables in the likelihood, such as a noise sd, an offset
    or a simulator's parameter. If `joint` is false there are none.
    """

    def __init__(
        self, model: pm.Model, trees: Variable, point: Point, joint: bool, compile_kwargs: dict
    ) -> None:
        w, self._terms = normal_terms(model, trees)
        self._w, self.n_models = w, w.owner.op.n_models
        self._variables = [v for v in model.value_vars if v is not model.rvs_to_values[trees]]
        X = w.owner.inputs[1]
        self._inputs = interpret([], w.owner.inputs[1:])
        self._probe = w.type()
        self._reaches = [self._reach(term) for term in self._terms]

        def at(weights: np.ndarray, graph: Variable) -> Variable:
            return graph_replace(graph, {w: pt.alloc(weights, X.shape[0], len(weights))}, strict=False)

        def joined(weights: np.ndarray, part: str) -> Variable:
            pieces = [pt.second(term.y, getattr(term, part)).ravel() for term in self._terms]
            return at(weights, pt.concatenate(pieces or [np.empty(0)]).astype("float64"))

        zero = np.zeros(self.n_models)
        offset = joined(zero, "mean")
        design = pt.stack([joined(unit, "mean") - offset for unit in np.eye(self.n_models)])
        outputs = [joined(zero, "y") - offset, design, joined(zero, "sd")]
        self.partners = self._small(model, outputs, point) if joint else []
        outputs.append(at(zero, self._rest(model)))
        self._all = interpret(self._variables, outputs[:3])
        self._moving = [i for i, output in enumerate(outputs) if self._read_by([output])]
        inputs = self._read_by(outputs)
        self._arguments = [(str(v.name), v.dtype) for v in inputs]
        self._compiled: Callable[..., Any] | None = None
        if inputs:
            moving = [outputs[i] for i in self._moving]
            options = {"on_unused_input": "ignore", "trust_input": True, **compile_kwargs}
            self._compiled = pm.compile(inputs, moving, **options)

    def _reach(self, term: Term) -> Callable[..., Any]:
        try:
            graph = reach(term.mean, self._w, self._variables)
        except NotAffineError as error:
            raise unsupported(f"the mean of {term.rv}", str(error)) from None
        return self._interpret_with_w(pt.second(term.y, graph).ravel())

    def _interpret_with_w(self, outputs: Any) -> Callable[..., Any]:
        graph = graph_replace(outputs, {self._w: self._probe}, strict=False)
        return interpret([self._probe, *self._variables], graph)

    def _read_by(self, outputs: Sequence[Variable]) -> list[Variable]:
        used = set(ancestors(outputs))
        return [v for v in self._variables if v in used]

    def _small(self, model: pm.Model, outputs: list[Variable], point: Point) -> list[Variable]:
        chosen, total = [], 0
        for var in sorted(self._read_by(outputs), key=lambda v: point[v.name].size):
            size = point[var.name].size
            is_forest = isinstance(model.values_to_rvs[var].owner.op, ForestRV)
            fits = 0 < size <= min(MAX_PARTNER_SIZE, MAX_PARTNERS_TOTAL - total)
            if fits and var in model.continuous_value_vars and not is_forest:
                chosen.append(var)
                total += size
        return chosen

    def _rest(self, model: pm.Model) -> Variable:
        handled = [term.rv for term in self._terms]
        parts = [x for x in [*model.basic_RVs, *model.potentials] if x not in handled]
        logps = model.logp(parts, sum=False) if self.partners else []
        involved = [x.sum() for x in logps if set(self._read_by([x])) & set(self.partners)]
        return pt.add(pt.zeros((), "float64"), *involved)

    def _check(self, term: Term, zeros: np.ndarray, values: list[np.ndarray]) -> None:
        """Name the array at fault, if the term has mismatched shapes or values out of range."""
        operands, is_direct = [], []
        for node, positions in dependent_nodes([term.mean], self._w).items():
            for i, x in enumerate(node.inputs):
                if i not in positions and getattr(x, "ndim", 0) > 0:
                    operands.append(x)
                    is_direct.append(isinstance(operation(node), ps.Mul) and self._w in node.inputs)
        y, *arrays = self._interpret_with_w([term.y, *operands])(zeros, *values)
        shapes = [f"{_describe(x)} {a.shape}" for x, a in zip(operands, arrays, strict=True)]
        mismatch = ValueError(
            f"The shapes in {term.rv} do not match: the weights {zeros.shape}, "
            f"{', '.join([*shapes, f'the observations {y.shape}'])}. F needs a row for each row of X "
            "and a column for each simulator; y and any sigma per point need a value for each row."
        )
        if any(d and a.shape[-1] > zeros.shape[1] for d, a in zip(is_direct, arrays, strict=True)):
            raise mismatch  # one column of weights would broadcast silently
        try:
            mean, sd = self._interpret_with_w([term.mean, term.sd])(zeros, *values)
            np.broadcast_to(mean + sd, y.shape)
        except (ValueError, AssertionError, IndexError) as error:
            raise mismatch from error
        require_finite(str(term.rv), y)
        if not np.isfinite(mean).all():
            for operand, array in zip(operands, arrays, strict=True):
                require_finite(_describe(operand), array)
            require_finite(f"The mean of {term.rv}", mean)
        if (bad := ~(np.isfinite(sd) & (sd > 0))).any():
            raise ValueError(f"The sigma of {term.rv} must be positive and finite; see {rows_where(bad)}.")

    def load(self, point: Point) -> Data:
        """Read and check the model's data as they are now."""
        X, model_sd = self._inputs()
        X = as_matrix("X", X)
        values = [point[str(v.name)] for v in self._variables]
        rows = [np.empty(0, np.int64)]
        with np.errstate(all="ignore"):
            for term, reaches in zip(self._terms, self._reaches, strict=True):
                self._check(term, np.zeros((len(X), self.n_models)), values)
                try:
                    rows.append(rows_read(lambda w, f=reaches: f(w, *values), len(X), self.n_models))
                except NotAffineError as error:
                    raise unsupported(f"the mean of {term.rv}", str(error)) from None
        self._fixed = [*(np.array(x, order="C") for x in self._all(*values)), np.zeros(())]
        return Data(X, np.array(model_sd, float, order="C"), np.concatenate(rows))

    def __call__(self, point: Point) -> Linear:
        """Evaluate at a point. `load` must have been called."""
        parts = self._fixed.copy()
        if self._compiled is not None:
            values = self._compiled(*[np.asarray(point[name], dtype) for name, dtype in self._arguments])
            for i, value in zip(self._moving, values, strict=True):
                parts[i] = np.array(value, order="C")
        return Linear(*parts)
