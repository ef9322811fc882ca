"""Runs the benchmarks: python -m benchmarks [--quick] [--data DIR] [NAME...]"""

import importlib
import re
import time
from pathlib import Path

import click

from benchmarks.harness import Settings

NAMES = [
    f"{path.parent.name}.{path.stem}"
    for path in sorted(Path(__file__).parent.glob("*/*.py"))
    if re.search(r"^def run\(", path.read_text(encoding="utf-8"), re.MULTILINE)
]


@click.command()
@click.option("--quick", is_flag=True, help="Small inputs; writes to build/quick-benchmarks.")
@click.option(
    "--data",
    envvar="SPM_DATA",
    show_envvar=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The directory of real cohorts and sequence databases.",
)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(quick: bool, data: Path | None, names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them, and rewrite their files in benchmarks/results."""
    for name in names or NAMES:
        print(f"== {name}", flush=True)
        start = time.perf_counter()
        importlib.import_module(f"benchmarks.{name}").run(Settings(quick, data))
        print(f"== {name} took {time.perf_counter() - start:.1f} s\n", flush=True)


if __name__ == "__main__":
    main()
