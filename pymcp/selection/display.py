"""The sections of a printed `Selection`."""

import pandas as pd

from pymcp.results.summary.display import format_locations

_MIN_COUNT_PROBABILITY, _MIN_NOISE_PROBABILITY = 0.01, 0.08  # below which a row is not shown


def build_sections(
    changes: pd.DataFrame, counts: pd.Series, noise: pd.DataFrame
) -> list[tuple[str, pd.DataFrame]]:
    """Return each section's title and its table of text, which may be empty."""
    noun = "change" if len(changes) == 1 else "changes"
    heading = f"{len(changes) or 'No'} {noun} with a probability of at least 0.8"
    format_probability = "{:.2f}".format
    # An effect that the formulas rule out is zero throughout.
    effects = [name for name in changes.columns[4:] if changes[name].any()]
    shown = format_locations(changes[["median", "lower", "upper"]]).assign(
        prob=changes["prob"].map(format_probability),
        **{name: changes[name].map("{:.3g}".format) for name in effects},
    )
    counts = counts[counts >= min(_MIN_COUNT_PROBABILITY, counts.max())]
    noise = noise[noise["prob"] >= _MIN_NOISE_PROBABILITY]
    return [
        (heading, shown),
        ("Number of change points", counts.map(format_probability).to_frame().T),
        (
            "Most probable noise models",
            noise.assign(prob=noise["prob"].map(format_probability)).rename_axis(None),
        ),
    ]


def format_section(title: str, table: pd.DataFrame) -> str:
    return f"{title}." if table.empty else f"{title}:\n{table.to_string(index_names=False)}"
