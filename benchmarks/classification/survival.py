"""SurvivalSignature's C-index when trained on one cohort and tested on another."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import spm
from benchmarks.baselines.cox import ElasticNetCox, UpDownRisk
from benchmarks.classification.transfer import SIGNATURE, append_mean
from benchmarks.datasets.transfers import Transfer, load_survival_transfers, split_bundled_cohort
from benchmarks.harness import BUNDLED, Settings, load_cohort, write_table
from spm.classify._concordance import compute_concordance_index

BASELINES = {"Up/down score": UpDownRisk(), "Elastic-net Cox": ElasticNetCox()}
BOOTSTRAP_COUNT = 200


def simulate_transfers(settings: Settings) -> list[Transfer]:
    """Return the bundled cohort, with simulated times that shorten with the grade."""
    X, grades = load_cohort(settings, BUNDLED).get_labelled_samples()
    times = np.random.default_rng(0).exponential(np.exp(-grades))
    outcome = pd.DataFrame({"time": np.minimum(times, 0.1), "event": times < 0.1}, X.index)
    return split_bundled_cohort(X, outcome)[:1]


def measure_concordance(transfer: Transfer, rng: np.random.Generator) -> np.ndarray:
    """Return C-indices as (1 + resamples) x models; the first row is the whole target cohort."""
    X, outcome = transfer.target
    times, events = outcome["time"].to_numpy(float), outcome["event"].to_numpy(bool)
    models = [spm.SurvivalSignature(), *BASELINES.values()]
    risks = [clone(model).fit(*transfer.training).predict(X) for model in models]
    resamples = [np.arange(len(X)), *rng.integers(len(X), size=(BOOTSTRAP_COUNT, len(X)))]
    return np.array(
        [
            [compute_concordance_index(times[rows], events[rows], each[rows]) for each in risks]
            for rows in resamples
        ]
    )


def run(settings: Settings) -> None:
    transfers = [] if settings.quick else list(load_survival_transfers(settings))
    transfers = transfers or simulate_transfers(settings)
    rng = np.random.default_rng(0)
    indices = np.array([measure_concordance(transfer, rng) for transfer in transfers])
    names = pd.Index([transfer.name for transfer in transfers], name="Transfer")
    mean_indices = indices.mean(axis=0)
    leads = mean_indices[:, :1] - mean_indices[:, 1:]
    write_table(
        settings,
        "survival",
        "Survival prediction on other cohorts",
        "Harrell's C-index of models that are trained on one cohort and tested on another, on "
        "their shared genes. The outcome is metastasis in breast_vdx, and death in the other "
        "cohorts. The baselines use ranks within each sample. The up/down score takes the 25 "
        "genes with the highest and the 25 with the lowest Cox score. The Cox model takes 200 "
        "such genes, with an L1 ratio of 0.5 and a cross-validated penalty. The signature's "
        "design was chosen with these cohorts in view.",
        append_mean(pd.DataFrame(indices[:, 0], names, [SIGNATURE, *BASELINES])),
        f"The signature's mean lead, with its standard error from {BOOTSTRAP_COUNT} bootstrap "
        "resamples of each test cohort:",
        pd.DataFrame(
            {"Lead": leads[0], "Standard error": leads[1:].std(axis=0)},
            pd.Index(BASELINES, name="Compared with"),
        ),
    )
