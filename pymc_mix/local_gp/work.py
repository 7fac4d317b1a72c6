"""Running batches of experts on an executor."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, NamedTuple

import loky
import numpy as np
from rich.progress import Progress

from pymc_mix.blas import one_thread

_MOST_WAITING = 256
_BATCH_COST = 5e7  # the sum of its experts' cubed sizes


def batches(at: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Split some experts into batches that each take a moment."""
    cost = np.cumsum(np.maximum(counts, 100.0) ** 3) // _BATCH_COST
    return np.split(at, np.flatnonzero(np.diff(cost)) + 1) if len(at) else []


class Workers(NamedTuple):
    """Where batches run: on an executor, or else on a thread for each core."""

    executor: Executor | None = None
    progressbar: bool = False

    def map(
        self,
        title: str,
        function: Callable[..., Any],
        arguments: Callable[[Any], tuple],
        jobs: Sequence[Any],
    ) -> Iterator[tuple[int, Any]]:
        """Yield each job's position and result as it finishes, making its arguments when due.

        A job that the executor loses is run here instead.
        """
        if self.executor is None and len(jobs) <= 1:
            yield from ((i, function(*arguments(job))) for i, job in enumerate(jobs))
            return
        waiting: dict[Future, int] = {}
        lost: list[tuple[int, BaseException]] = []
        with ExitStack() as stack:
            stack.enter_context(one_thread)
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(loky.cpu_count()))
            stack.callback(lambda: [future.cancel() for future in waiting])
            progress = stack.enter_context(Progress(disable=not self.progressbar, transient=True))
            bar = progress.add_task(title, total=len(jobs))

            def finished(most: int) -> Iterator[tuple[int, Any]]:
                while done := wait(
                    waiting, None if len(waiting) > most else 0, FIRST_COMPLETED
                ).done:
                    for future in done:
                        i = waiting.pop(future)
                        if (error := future.exception()) is not None:
                            lost.append((i, error))
                            continue
                        progress.advance(bar)
                        yield i, future.result()

            for i, job in enumerate(jobs):
                given = arguments(job)
                try:
                    waiting[executor.submit(function, *given)] = i
                except RuntimeError as error:  # the executor is broken, or shut down
                    lost.append((i, error))
                yield from finished(_MOST_WAITING)
            yield from finished(0)
            for i, _ in lost:
                yield i, function(*arguments(jobs[i]))
                progress.advance(bar)
        if lost:
            message = (
                f"The executor lost {len(lost)} batches, which ran here instead: {lost[0][1]!r}"
            )
            warnings.warn(message, stacklevel=2)
