"""The log density of a table of runs, with its gradients, as a PyTensor operator."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Constant, Op, Variable, graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.blockwise import Blockwise

from pymc_mix.blas import one_thread
from pymc_mix.covariance import Dense
from pymc_mix.jit import SOURCE_VERSION
from pymc_mix.ope.update import Belief, evidence_gradients, update

_SHAPES = ["(n,q)", "(n,i)", "(n,n)", "(q,j)", "(q,q)"]


def _evidence(varies: tuple[bool, ...], inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    Y, Gr, Kr, Gs, Ws, prior = inputs
    if Y.shape != (len(Gr), len(Gs)) or Kr.shape != (len(Gr),) * 2 or Ws.shape != (len(Gs),) * 2:
        raise ValueError(
            f"OPE's shapes disagree: Y {Y.shape}, Gr {Gr.shape}, Kr {Kr.shape}, Ws {Ws.shape}."
        )
    (i, j), (a, d) = (Gr.shape[1], Gs.shape[1]), prior[:2]
    belief = Belief(prior[2 : 2 + i * j].reshape(i, j), prior[2 + i * j :].reshape(j, i, -1), a, d)
    with np.errstate(all="ignore"), one_thread:
        if np.isfinite(sum(x.sum() for x in inputs)):
            K, W = Dense(Kr), Dense(Ws)
            if Y.shape == (K.rank, W.rank):
                fit = update(belief, Y, Gr, K, Gs, W)
                gradients = map(np.ascontiguousarray, evidence_gradients(fit, Gr, Gs, W, varies))
                return np.array(fit.log_evidence), *gradients
    return np.array(-np.inf), *(np.zeros(x.shape) for x in compress(inputs, varies))


class Evidence(Op):
    """The log density of Y, Gr, Kr, Gs, Ws and a prior, then its gradient in each that `varies`.

    LAPACK does the work, so compiling it would gain nothing.
    """

    __props__ = ("varies",)

    def __init__(self, varies: tuple[bool, ...]) -> None:
        self.varies = varies
        results = ["()", *compress(_SHAPES, varies)]
        self.gufunc_signature = f"{','.join(_SHAPES)},(p)->{','.join(results)}"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        return Apply(
            self, tensors, [pt.dscalar(), *(x.type() for x in compress(tensors, self.varies))]
        )

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        for cell, value in zip(output_storage, _evidence(self.varies, inputs), strict=True):
            cell[0] = value

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), *compress(shapes, self.varies)]

    def pullback(self, inputs: Sequence[Variable], outputs: Any, cotangents: Any) -> list[Variable]:
        gradients = [grad_not_implemented(self, at, x) for at, x in enumerate(inputs)]
        if all(isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            for at, gradient in zip(np.flatnonzero(self.varies), outputs[1:], strict=True):
                gradients[at] = cotangents[0] * gradient
        return gradients


@register_funcify_default_op_cache_key(Evidence)
def _numba_evidence(op: Evidence, **kwargs: Any) -> tuple[Callable, int]:
    varies, ndims = op.varies, [0] + [2] * sum(op.varies)
    kinds = numba.types.Tuple([numba.types.Array(numba.float64, ndim, "C") for ndim in ndims])

    @numba_njit
    def evidence(*inputs: Any) -> Any:
        with numba.objmode(results=kinds):
            results = _evidence(varies, inputs)
        return results

    @numba_njit
    def evidence_alone(*inputs: Any) -> Any:
        return evidence(*inputs)[0]

    return evidence if any(varies) else evidence_alone, SOURCE_VERSION


def log_evidence(matrices: Sequence[Variable], mean: Any, root: Any, a: Any, d: Any) -> Variable:
    """Return the log density, given Y, Gr, Kr, Gs and Ws, and the parts of a `Belief`."""
    op = Evidence(
        tuple(not all(isinstance(x, Constant) for x in graph_inputs([m])) for m in matrices)
    )
    prior = pt.concatenate([x.ravel() for x in (a, d, mean, root)])  # fewer inputs compile faster
    return (op if matrices[0].ndim == 2 else Blockwise(op))(*matrices, prior, return_list=True)[0]
