"""The log density of a table of runs, with its gradients, as a PyTensor operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pymc_mix.blas import one_thread
from pymc_mix.jit import SOURCE_VERSION
from pymc_mix.ope.covariance import Dense
from pymc_mix.ope.update import Belief, evidence_gradients, update


def _evidence(in_K: bool, in_W: bool, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    Y, Gr, Kr, Gs, Ws, mean, root, a, d = inputs
    if Y.shape != (len(Gr), len(Gs)) or Kr.shape != (len(Gr),) * 2 or Ws.shape != (len(Gs),) * 2:
        raise ValueError(
            f"OPE's shapes disagree: Y {Y.shape}, Gr {Gr.shape}, Kr {Kr.shape}, Ws {Ws.shape}."
        )
    with np.errstate(all="ignore"), one_thread:
        if np.isfinite(sum(x.sum() for x in inputs)):
            K, W = Dense(Kr), Dense(Ws)
            if Y.shape == (K.rank, W.rank):
                fit = update(Belief(mean, root, float(a), float(d)), Y, Gr, K, Gs, W)
                return np.array(fit.log_evidence), *evidence_gradients(fit, Gr, Gs, W, in_K, in_W)
    return np.array(-np.inf), *(np.zeros(x.shape) for x in inputs[:5])


class Evidence(Op):
    """The log density of Y, Gr, Kr, Gs, Ws and a `Belief`'s parts, then its first five gradients.

    The flags say whether the costly gradients, in Kr and in Ws, can be needed. LAPACK does the
    work, so compiling it would gain nothing.
    """

    __props__ = ("in_K", "in_W")
    gufunc_signature = (
        "(n,q),(n,i),(n,n),(q,j),(q,q),(i,j),(j,i,r),(),()->(),(n,q),(n,i),(n,n),(q,j),(q,q)"
    )

    def __init__(self, in_K: bool, in_W: bool) -> None:
        self.in_K, self.in_W = in_K, in_W

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors[:5])])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        for cell, value in zip(
            output_storage, _evidence(self.in_K, self.in_W, *inputs), strict=True
        ):
            cell[0] = value

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), *shapes[:5]]

    def pullback(self, inputs: Sequence[Variable], outputs: Any, cotangents: Any) -> list[Variable]:
        is_first = all(isinstance(c.type, DisconnectedType) for c in cotangents[1:])
        known = [cotangents[0] * gradient for gradient in outputs[1:]] if is_first else []
        return (
            known + [grad_not_implemented(self, i, x) for i, x in enumerate(inputs)][len(known) :]
        )


@register_funcify_default_op_cache_key(Evidence)
def _numba_evidence(op: Evidence, **kwargs: Any) -> tuple[Callable, int]:
    in_K, in_W = op.in_K, op.in_W
    kinds = numba.types.Tuple(
        [numba.types.Array(numba.float64, n, "A") for n in (0, 2, 2, 2, 2, 2)]
    )

    @numba_njit
    def evidence(*inputs: Any) -> Any:
        with numba.objmode(results=kinds):
            results = _evidence(in_K, in_W, *inputs)
        return results

    return evidence, SOURCE_VERSION
