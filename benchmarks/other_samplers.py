"""Time PyMC's own NUTS and nutpie on `fit.pymc_model`, beside pymcp. Needs the `bench` extra.

python benchmarks/other_samplers.py [CASE ...] [--iter 500] [--warmup 500]

Their seconds include building and compiling the model, with whatever PyTensor has cached on disk.
pymcp makes its default call with kernels loaded, since it compiles once and not for each model.
"""

import argparse
import time
import warnings

import jags_peer
import nutpie
import pandas as pd
import pymc as pm
from speed import CHAINS, compute_diagnostics, find_cases, run_pymcp

import pymcp
from pymcp.runtime import count_available_cores

CORES = min(CHAINS, count_available_cores())


def sample_nuts(model, options):
    return pm.sample(
        options.iter,
        tune=options.warmup,
        chains=CHAINS,
        cores=CORES,
        nuts_sampler="pymc",
        random_seed=options.seed,
        compute_convergence_checks=False,
        progressbar=False,
        model=model,
    )


def sample_nutpie(model, options):
    return nutpie.sample(
        nutpie.compile_pymc_model(model),
        draws=options.iter,
        tune=options.warmup,
        chains=CHAINS,
        cores=CORES,
        seed=options.seed,
        progress_bar=False,
    )


SAMPLERS = {"PyMC's NUTS": sample_nuts, "nutpie": sample_nutpie}


def convert_to_draws(posterior, fit):
    """The posterior in the layout of `fit.draws()`."""
    columns = {".chain": posterior["chain"].to_numpy().repeat(posterior.sizes["draw"])}
    for parameter in fit._state.model.parameters:
        values = posterior[parameter.name].to_numpy().reshape(len(columns[".chain"]), -1)
        columns.update(zip(parameter.scalar_names, values.T, strict=True))
    return pd.DataFrame(columns)


def print_row(case, sampler, draws, seconds):
    diagnostics = compute_diagnostics(draws, case.quantities)
    ess, rhat = diagnostics["bulk"].min(skipna=False), diagnostics["rhat"].max(skipna=False)
    figures = f"{len(draws):,} | {ess:,.0f} | {rhat:.3f} | {seconds:.2f} | {ess / seconds:,.1f}"
    print(f"| `{case.directory.name}` | {sampler} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="CASE", default=["group_cp", "demo"])
    parser.add_argument("--iter", type=int, default=500, help="the NUTS draws per chain")
    parser.add_argument("--warmup", type=int, default=500, help="their tuning draws per chain")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    directories = find_cases("peers")
    if unknown := set(options.names) - set(directories):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(directories)}")
    warnings.simplefilter("ignore", pymcp.McpWarning)

    print("| Case | Sampler | Draws | Smallest bulk ESS | Largest R-hat | Seconds | ESS/s |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        case = jags_peer.load_case(directories[name])
        # A sampled fit has any widened slope priors, and leaves the kernels loaded.
        fit = pymcp.mcp(data=case.data, **case.arguments, seed=options.seed, quiet=True)
        print_row(
            case, "pymcp", *run_pymcp(case, fit._state.get_draws().values.shape[1], options.seed)
        )
        for sampler, sample in SAMPLERS.items():
            start = time.perf_counter()
            posterior = sample(fit.pymc_model, options).posterior
            seconds = time.perf_counter() - start
            print_row(case, sampler, convert_to_draws(posterior, fit), seconds)


if __name__ == "__main__":
    main()
