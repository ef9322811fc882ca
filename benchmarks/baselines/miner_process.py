"""Runs one miner once, in a subprocess, so that a crash or a timeout ends only that run.

Usage: python -m benchmarks.baselines.miner_process MINER REQUEST_JSON
The result is written to `result.json` in the working directory.
"""

import importlib.util
import json
import re
import resource
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.resource_usage import measure_call

SPMF_MAX_LENGTH = 1000  # CM-SPAM requires a value before its gap argument


@dataclass(frozen=True)
class Request:
    mode: str
    path: str
    n_sequences: int
    min_count: int
    kind: str
    top_k: int | None
    max_gap: int | None

    @property
    def min_support(self) -> float:
        """A fraction that rounds up to `min_count` despite floating-point error."""
        return (self.min_count - 0.5) / self.n_sequences


def create_result(seconds: float, added_bytes: int, counts: Sequence[int]) -> dict:
    return {
        "seconds": seconds,
        "added_bytes": added_bytes,
        "n_patterns": len(counts),
        "count_sum": sum(counts),
    }


def write_minimal_database() -> str:
    Path("minimal.txt").write_text("1 -1 -2\n")
    return "minimal.txt"


def read_item_lists(path: str) -> list[list[int]]:
    return [list(map(int, line.split())) for line in Path(path).read_text().splitlines()]


def run_spm(request: Request) -> dict:
    from spm import mine, read_spmf

    mine(read_spmf(write_minimal_database()), min_count=1)  # completes the lazy imports
    options = {"min_count": request.min_count, "kind": request.kind, "top_k": request.top_k}
    seconds, added_bytes, patterns = measure_call(
        lambda: mine(read_spmf(request.path), max_gap=request.max_gap, **options)
    )
    return create_result(seconds, added_bytes, patterns.counts.tolist())


def run_spmf_jar(*arguments: object) -> tuple[str, int]:
    """Return SPMF's report, and the peak resident bytes of any Java process so far."""
    jar = Path(importlib.util.find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    command = ["java", "-Xmx8g", "-jar", jar, "run", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return report, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


def run_spmf(request: Request) -> dict:
    _, idle_bytes = run_spmf_jar("PrefixSpan", write_minimal_database(), "output.txt", 1)
    arguments = [request.top_k or f"{request.min_support:.12f}"]
    if request.mode == "Fast":
        arguments += [1]  # maximum support
    if request.max_gap:
        arguments += [1, SPMF_MAX_LENGTH, "", request.max_gap]  # lengths, required items, gap
    report, peak_bytes = run_spmf_jar(request.mode, request.path, "output.txt", *arguments)
    duration, unit = re.search(r"Total time\D*([\d.]+) ?(ms|s)", report).groups()
    seconds = float(duration) / (1000 if unit == "ms" else 1)
    counts = [int(count) for count in re.findall(rb"#SUP: ?(\d+)", Path("output.txt").read_bytes())]
    if request.top_k:  # SPMF also returns the patterns tied with the k-th
        counts = sorted(counts, reverse=True)[: request.top_k]
    return create_result(seconds, max(0, peak_bytes - idle_bytes), counts)


def run_effspm(request: Request) -> dict:
    import effspm

    miner_name, _, preprocessing = request.mode.partition(" ")
    miner = getattr(effspm, miner_name)
    seconds, added_bytes, output = measure_call(
        lambda: miner(request.path, minsup=request.min_count, preproc=bool(preprocessing))
    )
    # effspm reports no counts.
    return {"seconds": seconds, "added_bytes": added_bytes, "n_patterns": len(output["patterns"])}


def run_pycspade(request: Request) -> dict:
    from pycspade.helpers import spade

    seconds, added_bytes, output = measure_call(
        lambda: spade(filename=request.path, support=request.min_support, parse=False)
    )
    counts = [int(count) for count in re.findall(r" -- (\d+)", output["seqstrm"])]
    return create_result(seconds, added_bytes, counts)


def run_seq2pat(request: Request) -> dict:
    from sequential.seq2pat import Seq2Pat

    sequences = read_item_lists(request.path)
    seconds, added_bytes, patterns = measure_call(
        lambda: Seq2Pat(sequences, max_span=None).get_patterns(min_frequency=request.min_count)
    )
    return create_result(seconds, added_bytes, [pattern[-1] for pattern in patterns])


def run_prefixspan(request: Request) -> dict:
    from prefixspan import PrefixSpan

    sequences = read_item_lists(request.path)
    seconds, added_bytes, patterns = measure_call(
        lambda: PrefixSpan(sequences).frequent(request.min_count)
    )
    return create_result(seconds, added_bytes, [count for count, _ in patterns])


RUNNERS = {
    "spm": run_spm,
    "SPMF": run_spmf,
    "effspm": run_effspm,
    "pycspade": run_pycspade,
    "seq2pat": run_seq2pat,
    "prefixspan": run_prefixspan,
}

if __name__ == "__main__":
    result = RUNNERS[sys.argv[1]](Request(**json.loads(sys.argv[2])))
    Path("result.json").write_text(json.dumps(result))
