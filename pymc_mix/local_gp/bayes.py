"""Experts in a PyMC model, with hyperparameters that are other variables."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from pymc_mix.columns import Columns
from pymc_mix.graphs import read_by
from pymc_mix.local_gp.fitting import Field, checked_counts
from pymc_mix.local_gp.layout import Finder
from pymc_mix.local_gp.ops import DrawField, LocalLikelihood
from pymc_mix.local_gp.predicting import Prediction
from pymc_mix.tensors import as_table, as_tensor, known_value
from pymc_mix.workers import Workers


def _logs(name: str, values: Any, shape: tuple[int, ...]) -> Variable:
    x = as_tensor(name, values)
    known = known_value(x)
    given = x.type.shape if known is None else known.shape
    if len(given) > len(shape) or any(
        a not in (None, 1, b) for a, b in zip(given[::-1], shape[::-1], strict=False)
    ):
        dims = "(expert, feature)" if len(shape) == 2 else "(expert,)"
        raise ValueError(f"{name} has shape {given}, which does not broadcast to {dims} = {shape}.")
    if known is not None and (known <= 0).any():
        raise ValueError(f"{name} must be positive, not {known.min():g}.")
    return pt.broadcast_to(pt.log(pt.specify_shape(x, given) if x.ndim else x), shape)


def _is_shared(outputs: list[Variable], n_experts: int) -> bool:
    """Tell whether any random variable behind these is not one for each expert."""
    model = pm.modelcontext(None)
    behind = read_by(outputs, model.free_RVs)
    is_static = all(None not in rv.type.shape for rv in behind)
    shapes = {rv.name: rv.type.shape for rv in behind} if is_static else model.eval_rv_shapes()
    return any(tuple(shapes[rv.name][:1]) != (n_experts,) for rv in behind)


class Conditioned(NamedTuple):
    """Measurements in a model. The field's own theta is not used."""

    field: Field
    columns: Columns
    method: str
    thetas: Variable
    offset: Variable
    has_offset: bool

    @classmethod
    def of(
        cls, field: Field, columns: Columns, method: str, ls: Any, eta: Any, sigma: Any, offset: Any
    ) -> "Conditioned":
        """Broadcast the hyperparameters to each expert."""
        count, n = len(field.experts.centres), len(field.data.y)
        scales = [_logs(name, x, (count,))[:, None] for name, x in [("eta", eta), ("sigma", sigma)]]
        thetas = pt.concatenate([_logs("ls", ls, (count, columns.width)), *scales], axis=1)
        whole = pt.broadcast_to(pt.zeros(1, "float64") if offset is None else offset, (n,))
        return cls(field, columns, method, thetas, whole, offset is not None)

    def _drawing(self, X: np.ndarray, is_prior: bool, noise: Any) -> Any:
        """Return a function that makes the graph of a draw at X. `noise` multiplies sigma²."""
        field = self.field
        method = self.method
        counts = Finder(self.field.experts, self.field.data.X, self.field.experts.radius).counts()

        def draw(rng: np.random.Generator, thetas: np.ndarray, offset: np.ndarray) -> np.ndarray:
            thetas = np.where(counts[:, None] > 0, thetas, np.nan)
            given = field._replace(data=field.data._replace(y=field.data.y - offset), theta=thetas)
            prediction = Prediction(given, X, method, Workers(), is_prior)
            return rng.normal(prediction.draw(1, rng)[0], np.sqrt(noise * prediction.noise))

        def dist(thetas: Variable, offset: Variable, new_offset: Variable, size: Any) -> Variable:
            rng = pt.random.shared_rng(seed=None)
            return DrawField(draw, len(X)).with_rng(rng, thetas, offset)[1] + new_offset

        return dist

    def observe(self, name: str, weighted: bool | None, dims: Any) -> Variable:
        """Add the measurements to the model."""
        data, experts = self.field.data, self.field.experts
        finder, count = Finder(experts, data.X, experts.radius), len(experts.centres)
        checked_counts(finder)
        near, weights = finder.near(np.arange(count)), np.ones(count)
        if not len(near.rows):
            raise ValueError("No expert has any points; check that centers and radius suit X.")
        if _is_shared([self.thetas, self.offset], count) if weighted is None else weighted:
            shares = 1 / np.bincount(near.rows)[near.rows]  # so that each point counts once in all
            weights = np.bincount(near.owners, shares, count) / np.maximum(np.diff(near.ends), 1)
        tables = [as_table(x) for x in (data.noise, near.local, near.rows, near.ends, weights)]

        def logp(value: Variable, thetas: Variable, offset: Variable, _: Variable) -> Variable:
            return LocalLikelihood(*self.field.model)(thetas, value - offset, *tables)[0]

        dist = self._drawing(data.X, True, data.noise)
        return self._register(name, self.offset, dist, logp=logp, observed=data.y, dims=dims)

    def conditional(
        self, name: str, X: np.ndarray, noise: Any, offset: Variable, dims: Any
    ) -> Variable:
        """Add the field at X to the model."""
        return self._register(
            name,
            pt.broadcast_to(offset, (len(X),)),
            self._drawing(X, False, noise),
            logp=_no_logp,
            dims=dims,
        )

    def _register(self, name: str, offset: Variable, dist: Any, **options: Any) -> Variable:
        return pm.CustomDist(
            name,
            *[self.thetas, self.offset, offset],
            dist=dist,
            support_point=lambda rv, size, thetas, old, offset: offset,
            signature="(e,p),(n),(m)->(m)",
            class_name="LocalGP",
            **options,
        )


def _no_logp(*_: Any) -> Variable:
    raise ValueError("A LocalGP's conditional has no density; add it after pm.sample, to predict.")
