"""The ordinary model for each number of change points, with its fit and its evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pymcp.backends import native
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.pipeline import compile_model
from pymcp.errors import format_unknown_name, warn
from pymcp.fit import Fit
from pymcp.fitting import fit_model
from pymcp.fitting.initial_values import read_inits
from pymcp.fitting.posterior import sample_posterior
from pymcp.model.draws import SamplerConfig
from pymcp.results.comparison.evidence import LogEvidence, estimate_model_evidence
from pymcp.results.state import FitState
from pymcp.runtime import count_available_cores, create_seed_sequence
from pymcp.selection.formulas import add_autocorrelation

MODEL_ARGUMENTS = ("family", "link", "par_x", "min_segment")
_DEFAULT_ITER, _DEFAULT_WARMUP = 2500, 1000  # as in `mcp`
_ROUGH_ITER = 300  # per temperature; the log evidence then has an error of about 0.2


@dataclass(frozen=True)
class NoiseModel:
    """A departure from the stated model. The default instance is the stated model."""

    family: str | None = None
    adds_lag: bool = False


STATED_NOISE = NoiseModel()


def format_noise_label(family: str, ar_order: int, changes_scale: bool = False) -> str:
    lags = f" + ar({ar_order})" if ar_order else ""
    return f"{family}{lags}{' + changing sigma' if changes_scale else ''}"


@dataclass(eq=False)
class CountModels:
    """Builds and fits models on demand. No default prior adapts to a posterior.

    Attributes:
        arguments: Those of `mcp`, without the model and the data. None for `iter` or `warmup`
            stands for the default.
        averages_noise: Whether this is `noise="auto"`, which needs several estimates per count.
        entropy: With the count and the noise model, it seeds each fit.
    """

    first: str
    repeat: str
    data: pd.DataFrame
    arguments: Mapping[str, Any]
    averages_noise: bool
    entropy: int
    _fits: dict[tuple[int, NoiseModel], Fit] = field(default_factory=dict, init=False)

    @property
    def core_count(self) -> int:
        return self.arguments["cores"] or count_available_cores()

    def compile_count(self, count: int, noise: NoiseModel = STATED_NOISE) -> CompiledModel:
        return compile_model(**self._build_arguments(count, noise))

    def estimate_log_evidence(self, count: int, noise: NoiseModel = STATED_NOISE) -> LogEvidence:
        """Estimate the evidence on one core."""
        model, rng = self.compile_count(count, noise).model, self._create_generator(count, noise, 0)
        config = self._build_config(rng, 1)
        if self.arguments["iter"] is None:
            if not self.averages_noise:
                return estimate_model_evidence(model, rng, 1)
            config = replace(config, iter=_ROUGH_ITER, warmup=min(config.warmup, _ROUGH_ITER))
        return LogEvidence(*native.estimate_log_evidence(model, config))

    def get_fit(self, count: int, noise: NoiseModel = STATED_NOISE) -> Fit:
        """Return the fit, which is sampled on first use."""
        if (count, noise) not in self._fits:
            self._fits[count, noise] = Fit(self._sample(count, noise))
        return self._fits[count, noise]

    @np.errstate(all="ignore")
    def _sample(self, count: int, noise: NoiseModel) -> FitState:
        options, rng = self.arguments, self._create_generator(count, noise, 1)
        config = self._build_config(rng, self.core_count)
        state = fit_model(
            **self._build_arguments(count, noise),
            **{name: options[name] for name in ("chains", "sampler", "cores", "diagnostics")},
            sample="prior" if options["sample"] == "both" else False,
            iter=config.iter,
            warmup=config.warmup,
            seed=rng,
        )._state
        inits = options["inits"]
        if isinstance(inits, list | tuple):
            inits = [_select_entries(values, state.compiled) for values in inits]
        else:
            inits = _select_entries(inits, state.compiled)
        config = replace(config, inits=read_inits(state.compiled, inits, config.chains))
        diagnoses = options["diagnostics"] is not False
        sample_posterior(state, config, adapts_defaults=False, diagnoses=diagnoses)
        return state

    def _create_generator(self, count: int, noise: NoiseModel, stream: int) -> np.random.Generator:
        key = (self.entropy, count, noise.family is not None, noise.adds_lag, stream)
        return np.random.default_rng(list(map(int, key)))

    def _build_config(self, rng: np.random.Generator, core_count: int) -> SamplerConfig:
        chains, iteration_count, warmup = (self.arguments[n] for n in ("chains", "iter", "warmup"))
        return SamplerConfig(
            chains=chains,
            iter=iteration_count or _DEFAULT_ITER,
            warmup=_DEFAULT_WARMUP if warmup is None else warmup,
            seed=create_seed_sequence(rng),
            cores=min(core_count, chains),
        )

    def _build_arguments(self, count: int, noise: NoiseModel) -> dict[str, Any]:
        first, repeat = self.first, self.repeat
        if noise.adds_lag:
            first, repeat = add_autocorrelation(first, repeat)
        arguments = {name: self.arguments[name] for name in MODEL_ARGUMENTS}
        arguments |= {"model": [first, *[repeat] * count], "data": self.data}
        arguments["family"] = noise.family or arguments["family"]
        if self.arguments["prior"]:
            arguments["prior"] = _select_entries(
                self.arguments["prior"], compile_model(**arguments)
            )
        return arguments


def _select_entries(values: Mapping[str, Any] | None, compiled: CompiledModel) -> dict[str, Any]:
    """Return the entries of `prior` or `inits` whose parameter the model has."""
    names = {*compiled.model.parameter, *compiled.model.scalar_names}
    return {name: value for name, value in (values or {}).items() if name in names}


class LazyFits(Mapping[int, Fit]):
    """The fits by number of change points. Each is sampled, and warns, when it is first read."""

    def __init__(self, models: CountModels, max_count: int) -> None:
        self._models, self._counts, self._read_counts = models, range(max_count + 1), set[int]()

    def __getitem__(self, count: int) -> Fit:
        if count not in self._counts:
            raise KeyError(format_unknown_name("count", count, map(str, self._counts)))
        fit = self._models.get_fit(int(count))
        if count not in self._read_counts:
            self._read_counts.add(count)
            for message in fit.warnings:
                warn(f"In the fit with {count} change points: {message}")
        return fit

    def __contains__(self, count: object) -> bool:
        return count in self._counts

    def __iter__(self) -> Iterator[int]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"<fits with 0 to {self._counts[-1]} change points, each sampled on first use>"
