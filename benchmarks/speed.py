"""Compare pymcp with tuned JAGS models, by the smallest bulk ESS per second.

python benchmarks/speed.py [CASE ...] [--floor 10] [--mean 50] [--iter 2500]
python benchmarks/speed.py --suite fresh    # or extensions

pymcp's figure is for the whole `mcp()` call and `draws()`, kernels loaded: the median of three.
JAGS runs once, with its chains in parallel. It fails if a ratio is below --floor, if pymcp does not
converge, or if the two disagree by more than Monte Carlo error.
"""

import argparse
import time
import warnings
from pathlib import Path

import jags_peer
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import pymcp

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
SUITES = ("peers", "extensions", "fresh")
CHAINS, WARMUP = 4, 1000
MIN_ESS, MAX_RHAT = 400, 1.01
STUCK_ESS = 50  # a peer below this would inflate the ratio
PROBABILITIES = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])


def split_by_chain(draws, quantity):
    """A parameter, or a sum of parameters, as an array of chains by iterations."""
    total = sum(draws[part] for part in quantity.split(" + "))
    return np.stack([chain.to_numpy() for _, chain in total.groupby(draws[".chain"])])


def compute_diagnostics(draws, quantities):
    """Bulk ESS, the minimum of bulk and tail ESS, and R-hat. By ArviZ, for every sampler alike."""
    rows = {}
    for quantity in quantities:
        values = split_by_chain(draws, quantity)
        bulk = float(array_stats.ess(values))
        tail = float(array_stats.ess(values, method="tail", prob=(0.05, 0.95)))
        rows[quantity] = bulk, min(bulk, tail), float(array_stats.rhat(values))
    return pd.DataFrame.from_dict(rows, orient="index", columns=["bulk", "ess", "rhat"])


def run_pymcp(case, iterations, seed):
    start = time.perf_counter()
    run = {"chains": CHAINS, "warmup": WARMUP, "iter": iterations, "seed": seed}
    draws = pymcp.mcp(data=case.data, **case.arguments, **run, quiet=True).draws()
    return draws, time.perf_counter() - start


def find_disagreements(draws, peer_draws, noise):
    """Where JAGS puts the wrong fraction of draws below pymcp's quantiles; `noise` is Σ 1 / ESS."""
    for quantity, variance in noise.items():
        quantiles = np.quantile(split_by_chain(draws, quantity), PROBABILITIES)
        below = (split_by_chain(peer_draws, quantity).reshape(-1, 1) <= quantiles).mean(axis=0)
        allowed = 0.004 + 4.5 * np.sqrt(PROBABILITIES * (1 - PROBABILITIES) * variance)
        errors = np.abs(below - PROBABILITIES) / allowed
        if not errors.max() <= 1:
            worst = errors.argmax()
            fraction, probability = below[worst], PROBABILITIES[worst]
            yield f"{quantity}: JAGS has {fraction:.3f} below pymcp's {probability} quantile"


def compare_case(case, options):
    """Return both samplers' rates, whether JAGS is stuck, and the failed checks.

    A sampler has two rates: of its bulk ESS, and of the smaller of its bulk and tail ESS.
    """
    run_pymcp(case, options.iter, options.seed)
    rates, failures = [], []
    for repeat in (1, 2, 3):
        draws, seconds = run_pymcp(case, options.iter, options.seed + repeat)
        diagnostics = compute_diagnostics(draws, case.quantities)
        rates.append(diagnostics[["bulk", "ess"]].min() / seconds)
        if not ((diagnostics["ess"] >= MIN_ESS) & (diagnostics["rhat"] <= MAX_RHAT)).all():
            failures.append(
                f"ESS {diagnostics['ess'].min():.0f}, R-hat {diagnostics['rhat'].max():.3f}"
            )

    start = time.perf_counter()
    peer_draws = jags_peer.sample(
        case, chains=CHAINS, warmup=WARMUP, draws=options.iter, seed=options.seed
    )
    seconds = time.perf_counter() - start
    peer = compute_diagnostics(peer_draws, case.quantities)
    rates, peer_rates = np.median(rates, axis=0), peer[["bulk", "ess"]].min().to_numpy() / seconds
    if peer["bulk"].min() < STUCK_ESS:
        return rates, peer_rates, True, failures
    failures += find_disagreements(draws, peer_draws, 1 / diagnostics["ess"] + 1 / peer["ess"])
    if rates[0] / peer_rates[0] < options.floor:
        failures.append(f"under {options.floor:g}x")
    return rates, peer_rates, False, failures


def find_cases(name):
    return {
        path.parent.name: path.parent
        for path in sorted(BENCHMARK_DIRECTORY.glob(f"{name}/*/case.json"))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="CASE", help="by default, all of --suite")
    parser.add_argument("--suite", choices=SUITES, default=SUITES[0])
    parser.add_argument("--floor", type=float, default=10, help="ratio that each case must reach")
    parser.add_argument("--mean", type=float, default=50, help="geometric mean to reach")
    parser.add_argument("--iter", type=int, default=2500, help="draws per chain")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    directories = {name: path for suite in SUITES for name, path in find_cases(suite).items()}
    if unknown := set(options.names) - set(directories):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(directories)}")
    warnings.simplefilter("ignore", pymcp.McpWarning)

    print("| Case | Rows | pymcp, ESS/s | JAGS, ESS/s | Ratio | With tails | Checks |")
    print("|---|--:|--:|--:|--:|--:|---|")
    ratios, failed = [], []
    for name in options.names or find_cases(options.suite):
        case = jags_peer.load_case(directories[name])
        rates, peer_rates, is_stuck, failures = compare_case(case, options)
        cells = [f"`{name}`", f"{len(case.data):,}", f"{rates[0]:,.0f}", f"{peer_rates[0]:,.1f}"]
        cells += ["none" if is_stuck else f"{ratio:,.1f}x" for ratio in rates / peer_rates]
        cells += ["; ".join(failures[:3]) or ("JAGS is stuck" if is_stuck else "agree")]
        print(f"| {' | '.join(cells)} |", flush=True)
        ratios += [] if is_stuck else [rates / peer_rates]
        failed += [name] if failures else []
    if not ratios:
        print("\nNo ratios: JAGS was stuck in every case.")
        return 1
    (mean, tail_mean), minima = np.exp(np.log(ratios).mean(axis=0)), np.min(ratios, axis=0)
    print(f"\nOver {len(ratios)} ratios: geometric mean {mean:.1f}x, minimum {minima[0]:.1f}x.")
    print(f"With tails: geometric mean {tail_mean:.1f}x, minimum {minima[1]:.1f}x.")
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 0 if not failed and mean >= options.mean else 1


if __name__ == "__main__":
    raise SystemExit(main())
