"""What the engine asks of `table` without running it. Each takes a cell's parameters."""

from pathlib import Path
from typing import Any

from orchestrator.errors import InputError
from orchestrator.experiments.tables.domains import Origin, load
from orchestrator.experiments.tables.sample import Pools, TableSample, pools
from orchestrator.experiments.tables.tuning import LAMS
from solvers.auto import peak_bytes
from solvers.weighting.weights import MIN_ROWS, disjoint_features

BYTES_PER_BYTE_READ = 25  # every cell of a file is a Python string until it is a number


def cell_pools(cell: dict[str, Any]) -> Pools:
    return pools(load(Origin.of(cell)), cell["test_fraction"], cell["duplicates"])


def draw_sample(**cell: Any) -> TableSample:
    check_cell(**cell)
    return cell_pools(cell).sample(cell["n"], cell["n_source"], cell["seed"])


def check_cell(*, n: int, n_source: int | None, estimator: Any, **cell: Any) -> None:
    rows = cell_pools(cell)
    if n > rows.largest_n:
        raise InputError(
            f"n is {n}, but the target's {len(rows.target)} rows leave {rows.largest_n} beside "
            "the test set. Lower n or test_fraction."
        )
    if max(n_source or 0, MIN_ROWS) > len(rows.source):
        withheld = rows.rows_dropped - rows.domains.rows_dropped
        copies = f", without {withheld} that repeat a target row (see duplicates)" * (withheld > 0)
        need = f"n_source is {n_source}" if n_source else f"table needs {MIN_ROWS} source rows"
        raise InputError(f"{need}, but the source has {len(rows.source)} rows{copies}.")
    if estimator == "importance_weighted":
        _check_weights(rows)


def _check_weights(rows: Pools) -> None:
    if rows.largest_n < MIN_ROWS:
        raise InputError(
            f"importance_weighted needs {MIN_ROWS} target rows beside the test set. "
            "Lower test_fraction."
        )
    X = rows.domains.X
    if apart := disjoint_features(X[rows.source], X[rows.target]):
        raise InputError(
            f"The source and the target do not overlap in {rows.domains.features[apart[0]]}, so "
            "importance_weighted has no weights to find. Leave that column out."
        )


def cell_memory(*, n: int, n_source: int | None, estimator: Any, **cell: Any) -> float:
    rows = cell_pools(cell)
    X = rows.domains.X
    fitted = n if estimator == "target_only" else n + (n_source or len(rows.source))
    solving = peak_bytes(
        fitted,
        X.shape[1],
        lams=len(LAMS),
        method=cell["solver"],
        rank=cell["rank"],
        memory=cell["memory"],
    )
    paths = [cell[name] for name in ("source", "target", "file") if cell[name] is not None]
    reading = BYTES_PER_BYTE_READ * sum(Path(path).stat().st_size for path in paths)
    return 8 * X.nbytes + max(reading, solving)
