"""Experts inside PyTensor: their joint log likelihood, and draws of the field."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import (
    numba_funcify,
    numba_njit,
    register_funcify_default_op_cache_key,
)

from pymc_mix.blas import one_thread
from pymc_mix.jit import SOURCE_VERSION, kernel
from pymc_mix.local_gp.expert import Model, Points, derivatives, factored, one_expert


@kernel
def _weighted_sum(
    model: Model,
    thetas: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    points, p = Points(X, y[rows], noise[rows], ends), thetas.shape[1]
    logp = 0.0
    in_thetas = np.zeros(thetas.shape)
    in_y = np.zeros(len(y))
    information = np.empty((p, p))
    for e in range(len(thetas)):
        data, n = one_expert(points, e), ends[e + 1] - ends[e]
        if n == 0:
            continue
        at = factored(model, data, thetas[e], np.empty((2, n, n)))
        if at.logp == -math.inf:
            return at.logp, in_thetas, in_y
        pull = derivatives(data, thetas[e], at, in_thetas[e], information)
        logp += weights[e] * at.logp
        for k in range(p):
            in_thetas[e, k] *= weights[e]
        for i in range(n):
            in_y[rows[ends[e] + i]] -= weights[e] * pull[i]
    return logp, in_thetas, in_y


def _likelihood(
    family: int, has_mean: bool, inputs: Sequence[np.ndarray]
) -> tuple[np.ndarray, ...]:
    with one_thread:
        logp, *gradients = _weighted_sum(
            Model(family, has_mean), *(np.array(x, order="C") for x in inputs)
        )
    return np.array(logp), *gradients


class LocalLikelihood(Op):
    """The weighted sum of experts' log likelihoods, and its gradients in their thetas and in y.

    The other inputs are the noise, and the experts' local coordinates, rows, ends and weights.
    """

    __props__ = ("family", "has_mean")

    def __init__(self, family: int, has_mean: bool) -> None:
        self.family, self.has_mean = family, has_mean

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type(), inputs[1].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        for cell, value in zip(
            output_storage, _likelihood(self.family, self.has_mean, inputs), strict=True
        ):
            cell[0] = value

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), *shapes[:2]]

    def pullback(self, inputs: Sequence[Variable], outputs: Any, cotangents: Any) -> list[Variable]:
        gradients = [grad_not_implemented(self, at, x) for at, x in enumerate(inputs)]
        if all(isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            gradients[:2] = (cotangents[0] * gradient for gradient in outputs[1:])
        return gradients


@register_funcify_default_op_cache_key(LocalLikelihood)
def _numba_likelihood(op: LocalLikelihood, **kwargs: Any) -> tuple[Callable, int]:
    family, has_mean = op.family, op.has_mean
    kinds = numba.types.Tuple([numba.types.Array(numba.float64, ndim, "C") for ndim in (0, 2, 1)])

    @numba_njit
    def local_likelihood(*inputs: Any) -> Any:
        with numba.objmode(results=kinds):  # Python holds the BLAS to one thread
            results = _likelihood(family, has_mean, inputs)
        return results

    return local_likelihood, SOURCE_VERSION


class DrawField(Op):
    """A vector of some `length`, which `draw` makes from a seed and other arrays."""

    def __init__(self, draw: Callable[..., np.ndarray], length: int) -> None:
        self.draw, self.length = draw, length

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.vector(dtype="float64", shape=(self.length,))])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        output_storage[0][0] = self.draw(*inputs)


@numba_funcify.register(DrawField)
def _numba_draw(op: DrawField, **kwargs: Any) -> Callable:
    draw = op.draw

    @numba_njit
    def draw_field(*inputs: Any) -> np.ndarray:
        with numba.objmode(values="float64[:]"):
            values = draw(*inputs)
        return values

    return draw_field
