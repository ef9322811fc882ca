"""Fuzzes one entry point with atheris: `python fuzz/run.py TARGET [--seconds 600]`.

A finding is any error but a ValueError from spm that names the file, any warning of another
library, or a call slower than two seconds. Each kind is printed once, its input is saved, and the
run goes on. The exit status is 1 if there were findings.
"""

import argparse
import os
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import atheris

SLOW_SECONDS = 2
TOKENS = [
    *(bytes([byte]) for byte in b"\t\n\r \"',;|#0"),
    *"/// --- NA null inf 1e999 -1 -2 1,234 ² ٣ gene sample label class Total".encode().split(),
    *b'@ITEM= [] {} [[]] NaN true "" "x" 1/2/2024 12:00 0.5 4294967296 4e492493924924'.split(),
    b"9" * 20,
    b"9" * 400,
    b"",
]
# These split the input into lines, words and cells.
SPLIT_PATTERNS = [rb"(?<=\n)", rb'("[^"\n]*"|[\w.+-]+)', rb"([\t,; ])"]


def mutate_input(content: bytes, max_size: int, seed: int) -> bytes:
    """libFuzzer changes bytes, which seldom leaves a table. So mostly change lines and cells."""
    rng = random.Random(seed)
    if rng.random() < 0.3:
        return atheris.Mutate(content, max_size)
    parts = re.split(rng.choice(SPLIT_PATTERNS), content)
    index, other = rng.randrange(len(parts)), rng.choice(parts)
    change = rng.choice(["delete", "repeat", "truncate", "copy", "token", "token", "every"])
    if change == "truncate":
        del parts[index:]
    elif change == "every":
        parts = [other if part == parts[index] else part for part in parts]
    else:
        replacements = {
            "delete": b"",
            "repeat": parts[index] * 2,
            "copy": other,
            "token": rng.choice(TOKENS),
        }
        parts[index] = replacements[change]
    return b"".join(parts)[:max_size]


def classify_error(error: Exception, path: Path) -> str | None:
    """Where an error arose, unless it is a rejection that names its cause."""
    frames = traceback.extract_tb(error.__traceback__)
    last = ([frame for frame in frames if f"{os.sep}spm{os.sep}" in frame.filename] or frames)[-1]
    is_deliberate = last is frames[-1] and (last.line or "raise").startswith("raise")
    if isinstance(error, ValueError) and is_deliberate and str(path) in str(error):
        return None
    return f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"


def main() -> None:
    with atheris.instrument_imports(include=["spm"]):
        from targets import TARGETS

        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("target", choices=TARGETS)
        parser.add_argument("--seconds", type=int, default=600)
        parser.add_argument("--seed", type=int, default=1)
        parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
        options = parser.parse_args()
        target, output_directory = TARGETS[options.target], options.out / options.target
        (corpus := output_directory / "corpus").mkdir(parents=True, exist_ok=True)
        path = Path(tempfile.mkdtemp(dir=output_directory)) / "input"
        findings: set[str] = set()

        def run_input(content: bytes) -> None:
            path.write_bytes(content)
            for call in target.calls:
                start, kind, detail = time.process_time(), None, ""
                try:
                    call(path)
                except Exception as error:
                    kind, detail = classify_error(error, path), str(error)[:200]
                if time.monotonic() > start_time and time.process_time() - start > SLOW_SECONDS:
                    kind = "slow"
                if kind and kind not in findings:
                    findings.add(kind)
                    (output_directory / kind).write_bytes(content)
                    print(f"FINDING {output_directory / kind}: {detail}", flush=True)

        start_time = float("inf")
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", category=UserWarning, module="targets|spm")
        for number, seed in enumerate(target.seeds(path.parent)):
            (corpus / f"seed{number}").write_bytes(seed)
            run_input(seed)  # spm imports lazily, and only what is imported here is instrumented
    start_time, n_inputs = time.monotonic(), 0

    def fuzz_one(content: bytes) -> None:
        nonlocal n_inputs
        run_input(content)
        n_inputs += 1
        if time.monotonic() > start_time + options.seconds:
            print(
                f"{options.target}: {n_inputs:,} inputs in {options.seconds} s "
                f"({time.process_time():.0f} s of CPU), {len(findings)} findings",
                flush=True,
            )
            os._exit(bool(findings))  # libFuzzer never returns

    flags = [f"-seed={options.seed}", f"-artifact_prefix={output_directory}/", "-max_len=6000"]
    # Mutations pile up by default, and several at once seldom leave a file that is read far.
    flags += ["-mutate_depth=2", "-len_control=0", "-verbosity=0"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], fuzz_one, custom_mutator=mutate_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
