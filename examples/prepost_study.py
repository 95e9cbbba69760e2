"""Which of six models should analyze a pre-post trial that admits only high scorers?

python examples/prepost_study.py [REPLICATES]
"""

import argparse

import numpy as np
import pandas as pd

import pymcp

APPLICANT_COUNT, MEAN, SD, CORRELATION, EFFECT = 300, 20, 6, 0.4, -6


def simulate_trial(rng):
    """Return one trial, with a row per admitted participant."""
    covariance = SD**2 * np.array([[1, CORRELATION], [CORRELATION, 1]])
    pre, post = rng.multivariate_normal([MEAN, MEAN], covariance, APPLICANT_COUNT).T
    tx = np.arange(APPLICANT_COUNT) % 2
    wide = pd.DataFrame(
        {"id": range(APPLICANT_COUNT), "tx": tx, "pre": pre, "post": post + EFFECT * tx}
    )
    return wide[wide["pre"] > MEAN].assign(change=lambda rows: rows["post"] - rows["pre"])


def convert_to_long(wide):
    return pd.concat([wide.assign(time=0, y=wide["pre"]), wide.assign(time=1, y=wide["post"])])


def build_mixed_model(terms, effect):
    return {"model": f"y ~ {terms}", "prepare": convert_to_long, "truth": {effect: EFFECT}}


CHANGE, ANCOVA = "1 + tx + time + tx:time + (1|id)", "1 + time + tx:time + (1|id)"
MODELS = {
    "change": {"model": "change ~ 1 + tx", "truth": {"tx_1": EFFECT}},
    "ANCOVA": {"model": "post ~ 1 + pre + tx", "truth": {"tx_1": EFFECT}},
    "mixed change": build_mixed_model(CHANGE, "tx.time_1"),
    "mixed ANCOVA": build_mixed_model(ANCOVA, "time.tx_1"),
    "mixed change + sigma": build_mixed_model(f"{CHANGE} + sigma(1 + time)", "tx.time_1"),
    "mixed ANCOVA + sigma": build_mixed_model(f"{ANCOVA} + sigma(1 + time)", "time.tx_1"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("replicates", type=int, nargs="?", default=1000)
    replicate_count = parser.parse_args().replicates
    result = pymcp.study(MODELS, simulate_trial, replicate_count, iter=1200, warmup=400, seed=1)

    effects = result.table.dropna(subset="truth").set_index("model")
    columns = ["bias", "bias_mcse", "rmse", "sd", "coverage", "coverage_mcse", "not_converged"]
    print(effects[columns].round(3).to_string())
    result.plot().savefig("prepost_study.png")
