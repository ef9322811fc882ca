import re
import shutil
from pathlib import Path

import pandas as pd

GUIDE = Path(__file__).parents[2] / "docs/files-to-model.md"


def test_the_guide_on_its_cohorts(run, data_dir):
    for name in ("breast_scanb", "breast_expo"):
        shutil.copytree(data_dir / "cohorts" / name, name, copy_function=shutil.copyfile)
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    for line in "".join(blocks).replace("\\\n", "").splitlines():
        command = line.removeprefix("spm ").partition(" > ")[0]
        is_slow = command.startswith(("evaluate", "markers"))
        run(command + " --figures none -j 1" * is_slow)
    summary = pd.read_csv("validation/summary.tsv", sep="\t", index_col=0)
    assert summary.loc["balanced_accuracy", "value"] > 0.75
    assert pd.read_csv("validation/calls.tsv", sep="\t")["call"].count() == 353
