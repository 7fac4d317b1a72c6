"""The forest inside PyTensor: its random variable, and the weights as a function of it."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.gradient import grad_undefined
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import (
    numba_funcify,
    numba_njit,
    register_funcify_default_op_cache_key,
)

from pymc_mix.bart.draw import draw_forest
from pymc_mix.bart.encoding import encode, encoded_size
from pymc_mix.bart.evaluate import evaluate
from pymc_mix.bart.prior import ForestPrior
from pymc_mix.bart.state import new_sampler
from pymc_mix.jit import SOURCE_VERSION


class ForestWeights(Op):
    """The (n, K) weights of an encoded forest at X, given `model_sd`, which may have no columns."""

    __props__ = ("n_models",)
    gufunc_signature = "(e),(n,p),(r,s)->(n,k)"

    def __init__(self, n_models: int) -> None:
        self.n_models = n_models

    def make_node(self, *inputs: Any) -> Apply:
        trees, X, model_sd = (pt.as_tensor(x).astype("float64") for x in inputs)
        w = pt.matrix(dtype="float64", shape=(X.type.shape[0], self.n_models))
        return Apply(self, [trees, X, model_sd], [w])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        trees, X, model_sd = map(np.ascontiguousarray, inputs)
        output_storage[0][0] = evaluate(trees, X, model_sd, self.n_models)

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[tuple[Any, Any]]:
        return [(shapes[1][0], pt.constant(self.n_models, dtype="int64"))]

    def pullback(self, inputs: Sequence[Variable], outputs: Any, cotangents: Any) -> list[Variable]:
        reason = "A forest has no gradient; pm.sample() moves it with mix.BARTStep."
        return [grad_undefined(self, i, x, reason) for i, x in enumerate(inputs)]


@register_funcify_default_op_cache_key(ForestWeights)
def _numba_weights(op: ForestWeights, **kwargs: Any) -> tuple[Callable, int]:
    n_models = op.n_models

    @numba_njit
    def forest_weights(trees: np.ndarray, X: np.ndarray, model_sd: np.ndarray) -> np.ndarray:
        dense = np.ascontiguousarray
        return evaluate(dense(trees), dense(X), dense(model_sd), n_models)

    return forest_weights, SOURCE_VERSION


class DrawForest(Op):
    """A draw from the prior, as a function of a seed.

    The data are held here, not taken as inputs, so that new data leave stored forests in force.
    """

    def __init__(self, prior: ForestPrior, X: np.ndarray, model_sd: np.ndarray) -> None:
        self.prior, self.X, self.model_sd = prior, X, model_sd

    def draw(self, seed: np.ndarray) -> np.ndarray:
        """Return the encoded forest for this seed."""
        return draw_forest(self.prior, self.X, self.model_sd, np.random.default_rng(int(seed)))

    def start(self) -> np.ndarray:
        """Return the encoded forest that chains start from: single leaves of value zero."""
        encoding = np.empty(encoded_size(self.prior))
        sampler = new_sampler(self.prior, self.X[:1], self.model_sd[:1], np.empty(0, np.int64))
        encode(sampler, 0, 0.0, encoding)
        return encoding

    def make_node(self, *inputs: Any) -> Apply:
        trees = pt.vector(dtype="float64", shape=(encoded_size(self.prior),))
        return Apply(self, inputs, [trees])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        output_storage[0][0] = self.draw(*inputs)


@numba_funcify.register(DrawForest)
def _numba_draw(op: DrawForest, **kwargs: Any) -> Callable:
    draw = op.draw

    @numba_njit
    def draw_trees(seed: np.ndarray) -> np.ndarray:
        with numba.objmode(trees="float64[::1]"):  # numba cannot make a generator
            trees = draw(seed)
        return trees

    return draw_trees


class ForestRV(SymbolicRandomVariable):
    """An encoded forest."""

    name = "forest"
    extended_signature = "[rng]->[rng],(e)"
    _print_name = ("Forest", "\\operatorname{Forest}")
    source: DrawForest

    @classmethod
    def rv_op(cls, *, source: DrawForest, size: None = None, rng: Any = None) -> Variable:
        rng = normalize_rng_param(rng)
        next_rng, seed = pt.random.integers(0, 2**62, rng=rng, return_next_rng=True)
        op = cls(inputs=[rng], outputs=[next_rng, source(seed)])
        op.source = source
        return op(rng)


class Forest(pm.Distribution):
    """The distribution of a `*_trees` variable.

    Its density is stated relative to the prior itself, so it is constant. `BARTStep` accounts for
    the prior, and no other variable's step needs it.
    """

    rv_type = ForestRV
    rv_op = ForestRV.rv_op

    @classmethod
    def dist(cls, source: DrawForest, **kwargs: Any) -> Variable:
        return super().dist([], source=source, **kwargs)

    def support_point(rv: Any) -> Variable:
        return pt.as_tensor(rv.owner.op.source.start())

    def logp(value: Any) -> Variable:
        return pt.zeros((), dtype="float64")
