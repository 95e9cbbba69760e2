"""Sample with JAGS, one process per chain."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pymcp.backends.initialization import recompute_derived, run_pilot_chains, select_initial_values
from pymcp.backends.jags import process
from pymcp.backends.jags.codegen import JagsProgram
from pymcp.errors import McpError
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model

ITERATIONS_PER_MARK = 50  # of the progress that JAGS prints


def sample(model: Model, config: SamplerConfig) -> Draws:
    process.find_executable()
    program = JagsProgram(model)
    pilot = run_pilot_chains(model, config)
    initial_points = zip(*select_initial_values(model, config, pilot), strict=True)
    config = replace(config, warmup=max(config.warmup, _compute_min_warmup(pilot)))
    scalar_count = len(model.scalar_names)
    value_count = scalar_count + len(model.latent_rows)
    code = program.render_code(process.render_output_lines(_list_monitors(program), value_count))
    with tempfile.TemporaryDirectory() as root:
        Path(root, "model.jags").write_text(code)
        Path(root, "data.R").write_text(process.format_r_dump(program.data))
        directories = [Path(root, f"chain{chain}") for chain in range(config.chains)]
        seeds = config.seed.generate_state(config.chains) // 2
        for directory, seed, point in zip(directories, seeds, initial_points, strict=True):
            directory.mkdir()
            inits = process.format_r_dump(program.compute_inits(*point))
            rng = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'
            (directory / "inits.R").write_text(inits + rng)
            (directory / "script").write_text(_render_script(model, config))
        _run_chains(directories, config)
        outputs = [process.read_output(directory, value_count) for directory in directories]
    if min(map(len, outputs)) < config.iter:
        raise McpError(f"JAGS exited with status 0, but wrote fewer than iter={config.iter} draws.")
    values = np.stack([recompute_derived(model, output[:, :scalar_count]) for output in outputs])
    return Draws(values, np.stack(outputs)[..., scalar_count:])


def _list_monitors(program: JagsProgram) -> list[str]:
    """Return the nodes that hold `Model.scalar_names`, then those of `Model.latent_rows`."""
    context = program.context
    # Fixed and derived values are recomputed. JAGS could merge a fixed 0 with a tiny constant.
    nodes = [
        context.identifiers.get_parameter(p.name)
        if isinstance(p.prior, Distribution | None)
        else "1"
        for p in context.model.parameters
    ]
    for response in context.responses:
        rows = np.flatnonzero(~response.is_observed)[np.argsort(response.latent_indices)]
        nodes += [f"{response.get_identifier('y')}[{row + 1}]" for row in rows]
    return nodes


def _compute_min_warmup(pilot: Draws) -> int:
    """Return the warm-up that the widest parameter needs, such as a change point in seconds.

    JAGS's slices start with a width of 1. After 50 iterations of adaptation, which is half of the
    warm-up, they can grow with about the fourth power of the iteration.
    """
    max_sd = min(pilot.pooled.std(axis=0).max(), 1e10)
    return int(2 * 50 * max_sd**0.25) if max_sd > 10 else 0


def _render_script(model: Model, config: SamplerConfig) -> str:
    # `adapt` runs no iterations if no sampler adapts, so the rest of the warm-up is its own step.
    adaptation_count = config.warmup // 2
    commands = [
        *(["load glm"] if model.links["mu"] in model.family.templates.jags_glm_links else []),
        'model in "../model.jags"',
        'data in "../data.R"',
        "compile, nchains(1)",
        'parameters in "inits.R"',
        "initialize",
        f"adapt {adaptation_count}, by({ITERATIONS_PER_MARK})",
        f"update {config.warmup - adaptation_count}, by({ITERATIONS_PER_MARK})",
        "monitor output",
        f"update {config.iter}, by({ITERATIONS_PER_MARK})",
        "coda *",
        "exit\n",
    ]
    return "\n".join(commands)


def _run_chains(directories: list[Path], config: SamplerConfig) -> None:
    total = config.chains * (config.warmup + config.iter)
    with tqdm(total=total, desc="JAGS", delay=1, disable=config.quiet, leave=False) as progress:

        def update_progress() -> None:
            paths = (path for d in directories for path in d.glob(process.LOG_FILE_NAME))
            logs = b"".join(path.read_bytes() for path in paths)
            iteration_count = ITERATIONS_PER_MARK * (logs.count(b"+") + logs.count(b"*"))
            progress.update(min(iteration_count, total) - progress.n)

        process.run_scripts(directories, config.cores, update_progress)
