"""Time and memory of the default model as the 2-D problem grows, and of a first run."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor


def job(cells, grid_rows, draws=1000):
    """Return the seconds to fit and to predict, sweeps a draw, worst R-hat, and peak GiB."""
    import arviz as az
    import numpy as np
    import pymc as pm
    from fitting import build, predict
    from problems import taylor_2d

    problem = taylor_2d(0, cells)
    model, start = build(problem), time.perf_counter()
    idata = pm.sample(draws, model=model, chains=2, cores=1, random_seed=0, quiet=True)
    fitted = time.perf_counter()
    predict(problem, model, idata, np.resize(problem.X_test, (grid_rows, 2)))
    times = fitted - start, time.perf_counter() - fitted
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    r_hat = float(az.rhat(idata, var_names=["f"])["f"].max())
    return *times, float(idata.sample_stats["sweeps"].mean()), r_hat, peak


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(title, cells, grid_rows):
    fit, prediction, sweeps, r_hat, peak = in_new_process(job, cells, grid_rows)
    row = f"{cells[0] * cells[1]:6,} {grid_rows:9,} {fit:7.1f} {prediction:9.1f}"
    print(f"{title:12} {row} {sweeps:7.0f} {r_hat:6.3f} {peak:8.2f}", flush=True)


def main():
    print("               rows predicted   fit s predict s  sweeps  R-hat peak GiB")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_CACHE_DIR=cache, PYTENSOR_FLAGS=f"base_compiledir={cache}")
        show("empty caches", (10, 8), 2500)
        show("warm", (10, 8), 2500)
        for cells, grid_rows in [((32, 25), 25_000), ((100, 80), 2500)]:
            in_new_process(job, cells, grid_rows, 10)  # PyTensor compiles y in as a constant
            show("warm", cells, grid_rows)


if __name__ == "__main__":
    main()
