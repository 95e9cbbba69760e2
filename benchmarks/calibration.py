"""Simulation-based calibration of the native samplers (Talts et al. 2018).

    python benchmarks/calibration.py [MODEL ...] [--replicates 300] [--general]
        [--without-normalizers]

Each replicate draws parameters from the prior, simulates data and fits them. If the sampler is
exact, the rank of each true value among the posterior draws is uniform.
"""

import argparse
import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from calibration_models import MODELS, CalibrationModel, select_fixed_prior
from scipy import special

import pymcp
from pymcp.backends import native
from pymcp.backends.native import sampling
from pymcp.backends.native.encoding import plan
from pymcp.model.draws import SamplerConfig
from pymcp.priors.sampling import draw_prior
from pymcp.workflows.parallel import run_tasks

SIGNIFICANCE_LEVEL = 0.01  # for all the tests of a run together
RANKED_DRAW_COUNT, POLYNOMIAL_COUNT = 50, 4
CHAIN_COUNT, ITERATION_COUNT, WARMUP_COUNT = 2, 300, 250


def build_design(row_count: int = 48) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {"x": np.linspace(0, 10, row_count), "z": rng.normal(size=row_count)}
    columns |= {"w": rng.uniform(0.5, 1.5, row_count), "n": np.full(row_count, 6)}
    labels = {"id": "abcdef", "arm": "AB", "site": "abcdefghijkl"}
    factors = {name: np.resize(list(levels), row_count) for name, levels in labels.items()}
    return pd.DataFrame(columns | factors).assign(c=0)


def build_unsampled_fit(spec: CalibrationModel, data: pd.DataFrame, prior: dict) -> pymcp.Fit:
    options = {"link": spec.link, "min_segment": spec.min_segment, "sample": False}
    return pymcp.mcp(spec.formula, data, prior, spec.family, "x", **options)


def simulate_data(
    spec: CalibrationModel, template: pymcp.Fit, truth: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    model = template._state.model
    values = {
        p.name: dict(zip(p.labels, truth[model.slices[p.name]], strict=True))
        if p.labels
        else truth[model.slices[p.name].start]
        for p in model.parameters
    }
    data = template.simulate(seed=rng, **values)
    for response in model.responses:
        data.loc[rng.choice(len(data), spec.missing_count, replace=False), response.name] = np.nan
    if spec.censoring_limits:
        lower, upper = spec.censoring_limits
        data["c"] = (data["y"] > upper).astype(int) - (data["y"] <= lower)
        data["y"] = data["y"].clip(lower, upper)
    return data


def encode_without_normalizers(*arguments, encode=plan.encode_priors):
    """Omit the terms that renormalize truncated priors: the fault of the positive control."""
    priors = encode(*arguments)
    priors.scalars["needs_normalizer"] = False
    return priors


def rank_replicate(
    spec: CalibrationModel,
    template: pymcp.Fit,
    prior: dict,
    is_general: bool,
    omits_normalizers: bool,
    _index: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each true value's rank, jittered to be uniform on (0, 1)."""
    truth = draw_prior(template._state.model, 1, rng)[0]
    data = simulate_data(spec, template, truth, rng)
    if data["y"].nunique() == 1 or data["c"].all():
        # Such data are rejected. Selecting on the data leaves the ranks uniform.
        return np.full(len(truth), np.nan)
    seed = np.random.SeedSequence(int(rng.integers(2**63)))
    config = SamplerConfig(CHAIN_COUNT, ITERATION_COUNT, WARMUP_COUNT, seed, cores=1)
    # Calling the backend skips the defaults that `mcp` adapts to the posterior.
    sample = sampling.sample if is_general or omits_normalizers else native.sample
    encode = encode_without_normalizers if omits_normalizers else plan.encode_priors
    with patch.object(plan, "encode_priors", encode):
        draws = sample(build_unsampled_fit(spec, data, prior)._state.model, config).pooled
    draws = draws[:: len(draws) // RANKED_DRAW_COUNT]
    tie_counts = np.isclose(draws, truth, rtol=1e-12, atol=0).sum(axis=0)
    lower_counts = (draws < truth - 1e-12 * np.abs(truth)).sum(axis=0)
    return (lower_counts + rng.random(len(truth)) * (tie_counts + 1)) / (len(draws) + 1)


def compute_ranks(
    name: str,
    replicate_count: int,
    *,
    seed: int = 1,
    cores: int | None = None,
    is_general: bool = False,
    omits_normalizers: bool = False,
) -> pd.DataFrame:
    spec, design = MODELS[name], build_design()
    parameters = build_unsampled_fit(spec, design, {})._state.model.parameters
    prior = {p.name: text for p in parameters if (text := select_fixed_prior(p))} | spec.prior
    template = build_unsampled_fit(spec, design, prior)
    task = partial(rank_replicate, spec, template, prior, is_general, omits_normalizers)
    ranks = run_tasks(
        task,
        range(replicate_count),
        total=replicate_count,
        unit="fit",
        seed=seed,
        cores=cores,
        quiet=True,
    )
    return pd.DataFrame(ranks, columns=template._state.model.scalar_names).dropna()


def compute_p_values(ranks: pd.DataFrame) -> pd.Series:
    """Neyman's smooth test, which detects a shift, a wrong variance, skew and wrong tails."""
    orders = np.arange(1, POLYNOMIAL_COUNT + 1)[:, None, None]
    scores = np.sqrt(2 * orders + 1) * special.eval_sh_legendre(orders, ranks.to_numpy())
    statistics = len(ranks) * (scores.mean(axis=1) ** 2).sum(axis=0)
    return pd.Series(special.chdtrc(POLYNOMIAL_COUNT, statistics), ranks.columns)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--general", action="store_true", help="use the general sampler only")
    parser.add_argument("--without-normalizers", action="store_true", help="positive control")
    options, results, start_time = parser.parse_args(), [], time.monotonic()
    for name in options.models:
        ranks = compute_ranks(
            name,
            options.replicates,
            seed=options.seed,
            cores=options.cores,
            is_general=options.general,
            omits_normalizers=options.without_normalizers,
        )
        results.append(p_values := compute_p_values(ranks))
        print(
            f"| {name} | {len(p_values)} | {p_values.min():.2g} | `{p_values.idxmin()}` |",
            flush=True,
        )
    p_values = pd.concat(results)
    limit, seconds = SIGNIFICANCE_LEVEL / len(p_values), time.monotonic() - start_time
    print(f"{len(p_values)} tests in {seconds:.0f} s")
    print(f"Minimum p {p_values.min():.2g}, limit {limit:.2g}")
    print("Ranks are uniform." if p_values.min() > limit else "Ranks are NOT uniform.")
    return int(not p_values.min() > limit)


if __name__ == "__main__":
    sys.exit(main())
