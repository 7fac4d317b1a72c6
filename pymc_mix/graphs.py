"""Evaluating PyTensor graphs that run only once or twice."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor
from pytensor.compile import Mode
from pytensor.graph import Variable

INTERPRETED = Mode(linker="py", optimizer=None)


def interpret(inputs: Sequence[Variable], outputs: Any) -> Callable[..., Any]:
    """Return a function that runs the graph as written, with no time spent on compiling."""
    return pytensor.function(inputs, outputs, mode=INTERPRETED, on_unused_input="ignore")
