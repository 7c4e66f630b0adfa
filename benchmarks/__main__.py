"""python -m benchmarks [--quick] [NAME ...]"""

import pkgutil
import platform
from importlib import import_module
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import timed

HERE = Path(__file__).parent
NAMES = [
    module.name
    for module in pkgutil.iter_modules([str(HERE)])
    if "\ndef measure(" in (HERE / f"{module.name}.py").read_text(encoding="utf-8")
]


def machine_limits():
    """One core's best rates: dgemm's operations a second, and np.exp's values a second."""
    matrix, tile = np.random.default_rng(0).random((2, 2000, 2000)), -np.ones((250, 250))
    out = np.empty_like(tile)
    with threadpool_limits(1):
        dgemm = min(timed(np.matmul, *matrix)[0] for _ in range(4))
        exp = min(timed(np.exp, tile, out=out)[0] for _ in range(500))
    return 2 * 2000**3 / dgemm, tile.size / exp


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cells(row, flops, exps):
    def share(count, limit):
        return f"{count / (limit * row.cores * row.ours):.0%}" if count else ""

    peer = "" if row.peer is None else f"{figure(row.peer)} {row.unit}, {row.peer_name}"
    ratio = "" if row.peer is None else f"{figure(row.peer / row.ours)}×"
    ours = f"{figure(row.ours)} {row.unit}"
    return [row.name, ours, peer, ratio, share(row.flops, flops), share(row.exps, exps), row.note]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small sizes, to see that everything runs.")
def main(names, quick):
    """Run the benchmarks, all by default, and print a Markdown table."""
    flops, exps = machine_limits()
    blas = "{internal_api} {version}".format_map(threadpool_info()[0]) if threadpool_info() else ""
    click.echo(f"Python {platform.python_version()}, NumPy {np.__version__}, {blas}")
    click.echo(f"One core: dgemm {flops / 1e9:.0f} GFLOP/s, exp {exps / 1e9:.2f} billion/s\n")
    click.echo(
        "| Benchmark | Ours | Peer | Ratio | Of dgemm | Of exp | Note |\n" + "|---" * 7 + "|"
    )
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").measure(quick):
            click.echo(f"| {' | '.join(cells(row, flops, exps))} |")


if __name__ == "__main__":
    main()
