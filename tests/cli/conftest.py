from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from spm.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a directory with two small cohorts, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["old", "new"]):
        labels = pd.Series(["low", "=high", "mid"] * 8, name="type").add_prefix(name)
        values = np.random.default_rng(seed).normal(np.arange(9) + 5.0, 0.3, (24, 9))
        values[np.arange(24), np.arange(24) % 3] += 9
        X = pd.DataFrame(values.round(2), labels.index, [f"G{i}" for i in range(9)])
        X.T.rename_axis("gene").to_csv(f"{name}.tsv", sep="\t")
        samples = labels.to_frame().assign(patient=np.arange(24) // 2).rename_axis("sample")
        samples.iloc[::-1].to_csv(f"{name}.csv")
    Path("clicks.txt").write_text("1 -1 2 -1 -2\n1 -1 3 -1 2 -1 -2\n")

    def invoke(line, status=0):
        result = CliRunner().invoke(main, line, prog_name="spm", catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
