"""Turning what users pass into checked numbers."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_MAX_LISTED = 5


def listing(items: Iterable[Any]) -> str:
    """List the first few items, for a message."""
    names = [str(item) for item in items]
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def rows_where(mask: np.ndarray) -> str:
    """Name the rows in which `mask` holds anywhere."""
    rows = np.unique(np.nonzero(np.atleast_1d(mask))[0])
    return f"row{'s' * (len(rows) > 1)} {listing(rows)}"


def require_finite(name: str, values: np.ndarray) -> None:
    """Refuse NaN and infinite values."""
    for kind, mask in [("NaN", np.isnan(values)), ("infinite values", np.isinf(values))]:
        if mask.any():
            raise ValueError(
                f"{name} has {kind} at {rows_where(mask)}; drop those rows or fill them."
            )


def require_positive(name: str, values: np.ndarray) -> None:
    """Refuse values that are not above zero."""
    if (values <= 0).any():
        raise ValueError(
            f"{name} must be positive, but is not at {rows_where(values <= 0)}; "
            "for no error, give a tiny one."
        )


def as_floats(name: str, values: Any, gaps: bool = False) -> np.ndarray:
    """Return a float64 copy of anything array-like: finite, or NaN if it may have `gaps`."""
    if isinstance(values, pd.DataFrame | pd.Series):
        kinds = {dtype.kind for dtype in pd.DataFrame(values).dtypes}
    else:
        try:
            values = np.ma.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths; make it a table.") from error
        kinds = {values.dtype.kind}
    try:
        if kinds & set("cmM"):
            raise TypeError("it holds complex numbers, dates or durations")
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        else:
            values = values.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers, but {error}; convert it first.") from error
    floats = np.array(values, order="C")
    require_finite(name, np.where(np.isnan(floats), 0, floats) if gaps else floats)
    return floats


def as_matrix(name: str, values: Any, gaps: bool = False) -> np.ndarray:
    """Return `as_floats` as a (rows, columns) array; a vector is one column."""
    matrix = as_floats(name, values, gaps)
    if matrix.ndim not in (1, 2) or matrix.size == 0:
        raise ValueError(
            f"{name} has shape {matrix.shape}; give (rows,) or (rows, columns), with at least one "
            "of each."
        )
    return matrix.reshape(len(matrix), -1)


def as_column(name: str, values: Any, n_rows: int) -> np.ndarray:
    """Return `as_floats` as a vector with one value for each row."""
    column = as_floats(name, values)
    if column.shape not in [(n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"{name} has shape {column.shape}; it needs one value for each of {n_rows} rows."
        )
    return column.ravel()


def as_scalar(value: Any) -> Any:
    """Return what an array of no dimensions holds, or anything else as it is."""
    if isinstance(value, xr.DataArray):
        value = value.to_numpy()
    return value[()] if isinstance(value, np.ndarray) else value


def as_count(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return a whole number between `low` and `high` inclusive."""
    value = as_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not low <= int(value) <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be {limits}, not {value}.")
    return int(value)


def as_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Return a number strictly between `low` and `high`."""
    value = as_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a fixed number, not {value!r}.")
    if not low < float(value) < high:
        raise ValueError(f"{name} must lie strictly between {low:g} and {high:g}, not {value}.")
    return float(value)


def index_of(given: Any, axis: int) -> pd.Index | None:
    """Return the index along one axis of a pandas or xarray object."""
    if isinstance(given, pd.DataFrame | pd.Series) and -given.ndim <= axis < given.ndim:
        return given.axes[axis]
    if isinstance(given, xr.DataArray) and -given.ndim <= axis < given.ndim:
        return given.indexes.get(given.dims[axis])
    return None


def labels_of(given: Any, axis: int) -> pd.Index | None:
    """Return `index_of`, unless it only counts."""
    index = index_of(given, axis)
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else index


def label_text(label: Any) -> str:
    """Spell a label as it is spelled after saving, which turns times into UTC."""
    is_zoned = isinstance(label, pd.Timestamp) and label.tz is not None
    return str(label.tz_convert(None) if is_zoned else label)


def _is_reordered(one: Any, other: Any) -> bool:
    one, other = (x if isinstance(x, pd.Index) else index_of(x, 0) for x in (one, other))
    if one is None or other is None or len(one) != len(other) or one.equals(other):
        return False
    if one.dtype != other.dtype and {one.dtype.kind, other.dtype.kind} & set("OM"):
        one, other = (pd.Index(map(label_text, index)) for index in (one, other))
    return not one.equals(other) and set(one) == set(other)


def _is_transposed(table: Any, other: Any) -> bool:
    """Tell whether a square table, whose shape would pass, has the other's rows as columns."""
    if not (isinstance(table, xr.DataArray) and isinstance(other, xr.DataArray)):
        return False
    return table.shape == other.shape[:1] * 2 and table.dims[0] != other.dims[0] == table.dims[-1]


def check_same_order(**given: Any) -> None:
    """Refuse arguments that are paired by position, but have the same labels in different orders.

    Each is an index, or anything else, which stands for its rows.
    """
    labelled = pd.Index | pd.Series | pd.DataFrame | xr.DataArray
    pairs = [(name, x) for name, x in given.items() if isinstance(x, labelled) and x.ndim]
    for (first, one), (second, other) in itertools.combinations(pairs, 2):
        if _is_transposed(one, other) or _is_transposed(other, one):
            raise ValueError(
                f"{first} and {second} have their rows on different axes; transpose one."
            )
        if _is_reordered(one, other):
            raise ValueError(
                f"{first} and {second} have the same labels in different orders. To match by "
                "label, reorder one with .loc; or by position, pass .to_numpy()."
            )


def frame_of(name: str, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return a dict of columns, or of one row's values, as a data frame."""
    check_same_order(**{f"{name}[{key!r}]": column for key, column in columns.items()})
    if any(map(np.ndim, columns.values())):
        return pd.DataFrame(columns)
    return pd.DataFrame({key: np.atleast_1d(value) for key, value in columns.items()})


def as_executor(executor: Any) -> Executor | None:
    """Refuse anything but an executor or None."""
    if not (executor is None or isinstance(executor, Executor)):
        raise TypeError(
            "executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor()."
        )
    return executor


def in_order(name: str, labels: Iterable[Any], wanted: Iterable[Any], kind: str) -> np.ndarray:
    """Return where each wanted label stands among `labels`, comparing them as text."""
    have, need = pd.Index(map(label_text, labels)), pd.Index(map(label_text, wanted))
    if have.equals(need):
        return np.arange(len(have))
    if not have.is_unique:
        twice = listing(map(repr, have[have.duplicated()]))
        raise ValueError(f"{name} has more than one {kind} named {twice}; rename them.")
    if ((at := have.get_indexer(need)) < 0).any():
        raise ValueError(
            f"{name} has no {kind} named {listing(map(repr, need[at < 0]))}; it has "
            f"{listing(map(repr, have))}."
        )
    return at


def as_coordinate(index: pd.Index) -> np.ndarray:
    """Return an index as labels that netCDF can save."""
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    labels = np.asarray(index)
    return labels if labels.dtype.kind in "iufmM" else np.array([str(label) for label in index])
