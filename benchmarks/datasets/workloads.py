"""Generated inputs in three sizes, made on first use, for timing the whole public interface."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import spm
from benchmarks.datasets.mining_inputs import convert_to_sequences, generate_events

PANEL_SIZE = 128  # genes, the panel size of Fabrègue et al. (2011)


@dataclass(frozen=True)
class Size:
    name: str
    n_samples: int
    n_genes: int
    n_file_genes: int  # text files contain fewer, to keep the run short
    n_sequences: int

    def __str__(self) -> str:
        return (
            f"**{self.name}**: {self.n_samples:,} samples x {self.n_genes:,} genes "
            f"({self.n_file_genes:,} in files), and {self.n_sequences:,} sequences"
        )


SIZES = [
    Size("Tiny", 30, 50, 50, 100),
    Size("Usual", 500, 60_000, 10_000, 100_000),
    Size("Ten times", 5000, 60_000, 10_000, 1_000_000),
]


class Workload:
    """Three classes, in each of which one gene in fifty is shifted; and clicks."""

    def __init__(self, size: Size, directory: Path) -> None:
        self.size, self.directory = size, directory
        self.genes = [f"G{number}" for number in range(size.n_genes)]
        samples = pd.Index([f"S{number}" for number in range(size.n_samples)], name="sample")
        self.y = pd.Series(np.resize(["a", "b", "c"], size.n_samples), samples, name="label")

    @cached_property
    def X(self) -> pd.DataFrame:
        generator = np.random.default_rng(1)
        values = generator.standard_normal((self.size.n_samples, self.size.n_genes))
        values += generator.normal(8, 1.5, self.size.n_genes)
        for code in range(3):
            values[code::3, code::50] += generator.normal(0, 1.5, values[0, code::50].shape)
        return pd.DataFrame(values, self.y.index, self.genes, copy=False)

    @cached_property
    def outcome(self) -> pd.DataFrame:
        """Survival times that are shorter in class "a"; 30% are censored."""
        generator = np.random.default_rng(3)
        times = generator.exponential(np.where(self.y == "a", 10, 30))
        events = generator.random(len(times)) < 0.7
        return pd.DataFrame({"time": times, "event": events}, self.y.index)

    @cached_property
    def panel(self) -> pd.DataFrame:
        return self.X.iloc[:, :PANEL_SIZE].copy()

    @cached_property
    def expression_database(self) -> spm.SequenceDatabase:
        return spm.SequenceDatabase.from_expression(self.panel, gap=0.1, group_size=42)

    @cached_property
    def gene_patterns(self) -> spm.PatternSet:
        return spm.mine(self.expression_database, 0.4, top_k=10_000)

    @cached_property
    def events(self) -> pd.DataFrame:
        return generate_events(self.size.n_sequences, itemsets=True, seed=1)

    @cached_property
    def sequences(self) -> list:
        return convert_to_sequences(self.events)

    @cached_property
    def click_database(self) -> spm.SequenceDatabase:
        return spm.SequenceDatabase.from_events(self.events, "sample", "time", "item")

    @cached_property
    def click_patterns(self) -> spm.PatternSet:
        return spm.mine(self.click_database, top_k=100)

    @cached_property
    def many_patterns(self) -> spm.PatternSet:
        """As many as there are sequences."""
        return spm.mine(spm.SequenceDatabase.from_expression([range(20)]), 1.0)[
            -self.size.n_sequences :
        ]

    @cached_property
    def features(self) -> spm.PatternFeatures:
        return spm.PatternFeatures(0.05).fit(self.sequences)

    @cached_property
    def pattern_model(self) -> spm.PatternClassifier:
        return spm.PatternClassifier().fit(self.panel, self.y)

    @cached_property
    def signature(self) -> spm.SignatureClassifier:
        return spm.SignatureClassifier().fit(self.X, self.y)

    @cached_property
    def calls(self) -> pd.DataFrame:
        return self.signature.calls(self.X)

    @cached_property
    def evaluation(self) -> spm.Evaluation:
        return spm.evaluate(spm.SignatureClassifier(), self.panel, self.y)

    @cached_property
    def stability(self) -> pd.DataFrame:
        return spm.stability(spm.PatternClassifier(), self.panel.iloc[:, :12], self.y, n_draws=2)

    @cached_property
    def gene_filter(self) -> spm.BMIFilter:
        return spm.BMIFilter().fit(self.X, self.y)

    @cached_property
    def pair(self) -> spm.ClassPair:
        return spm.find_markers(self.X, self.y, classes=["a", "b"])["a", "b"]

    @cached_property
    def gene_sets(self) -> dict[str, list[str]]:
        generator = np.random.default_rng(2)
        members = generator.integers(0, self.size.n_genes, (self.size.n_genes // 20, 40))
        return {f"set {index}": [self.genes[i] for i in row] for index, row in enumerate(members)}

    @cached_property
    def annotation(self) -> pd.Series:
        """Three of the columns of `X` to a gene."""
        symbols = [f"SYMBOL{number // 3}" for number in range(self.size.n_genes)]
        return pd.Series(symbols, pd.Index(self.genes, name="ID"), name="Gene Symbol")

    def _write_file(self, name: str, lines: object) -> Path:
        with (self.directory / name).open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return self.directory / name

    @cached_property
    def matrix_file(self) -> Path:
        hundredths = (self.X.iloc[:, : self.size.n_file_genes].to_numpy().T * 100).astype(int)
        formatted_values = np.array([f"{number / 100}" for number in range(3000)], dtype=object)
        rows = (
            "\t".join([gene, *formatted_values[row.clip(0, 2999)]])
            for gene, row in zip(self.genes, hundredths, strict=False)
        )
        return self._write_file("matrix.tsv", ["\t".join(["gene", *self.y.index]), *rows])

    @cached_property
    def samples_file(self) -> Path:
        return self._write_file("samples.csv", self.y.to_csv().splitlines())

    @cached_property
    def annotation_file(self) -> Path:
        return self._write_file("annotation.csv", self.annotation.to_csv().splitlines())

    @cached_property
    def panel_file(self) -> Path:
        return self._write_file("panel.txt", self.genes[:PANEL_SIZE])

    @cached_property
    def gene_sets_file(self) -> Path:
        rows = ("\t".join([name, "", *genes]) for name, genes in self.gene_sets.items())
        return self._write_file("sets.gmt", rows)

    @cached_property
    def events_file(self) -> Path:
        self.events.to_csv(self.directory / "events.csv", index=False)
        return self.directory / "events.csv"

    @cached_property
    def sequences_file(self) -> Path:
        sample, time, item = self.events.to_numpy().T
        ends = np.diff(time, append=-1).astype(bool).astype(int)
        ends[np.diff(sample, append=-1) != 0] = 2
        words = [f"{n}{end}" for n in range(item.max() + 1) for end in (" ", " -1 ", " -1 -2\n")]
        text = "".join(np.array(words, dtype=object)[3 * item + ends])
        return self._write_file("clicks.txt", [text.rstrip()])

    @cached_property
    def model_file(self) -> Path:
        X = self.X.iloc[:, : self.size.n_file_genes]
        spm.save_model(spm.SignatureClassifier().fit(X, self.y), self.directory / "model.json")
        return self.directory / "model.json"
