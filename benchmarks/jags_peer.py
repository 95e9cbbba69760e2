"""Load a benchmark case, and run its JAGS peer through the `jags` program."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Case:
    directory: Path
    data: pd.DataFrame
    arguments: dict
    peer: dict
    quantities: list[str]


def load_case(directory):
    description = json.loads((directory / "case.json").read_text())
    return Case(directory, pd.read_csv(directory / "data.csv"), **description)


def format_r_dump(values: dict) -> str:
    """Format scalars and vectors as the data file that JAGS reads."""

    def format_number(value: float) -> str:
        return "NA" if np.isnan(value) else repr(float(value))

    return "".join(
        f'"{name}" <- c({",".join(map(format_number, np.ravel(value)))})\n'
        for name, value in values.items()
    )


def build_jags_data(data: pd.DataFrame) -> dict:
    """Pass numeric columns as they are and text columns as 1-based codes of their sorted levels."""
    return {
        name: column.to_numpy(float)
        if pd.api.types.is_numeric_dtype(column)
        else pd.factorize(column, sort=True)[0] + 1
        for name, column in data.items()
    }


def sample(case: Case, *, chains: int, warmup: int, draws: int, seed: int) -> pd.DataFrame:
    """Run the chains as parallel processes; return one row per draw, named as pymcp names them."""
    peer = case.peer
    values = build_jags_data(case.data) | peer["constants"]

    def run_chain(chain: int) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as scratch:
            directory = Path(scratch)
            (directory / "data.R").write_text(format_r_dump(values))
            (directory / "inits.R").write_text(
                format_r_dump(peer["inits"])
                + f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {100 * seed + chain}\n'
            )
            script = [
                *(f"load {module}" for module in peer["modules"]),
                f'model in "{(case.directory / "peer.jags").resolve()}"',
                'data in "data.R"',
                "compile, nchains(1)",
                'parameters in "inits.R"',
                "initialize",
                f"update {warmup}",
                *(f"monitor {node}" for node in peer["nodes"]),
                f"update {draws}",
                "coda *",
                "exit\n",
            ]
            (directory / "script").write_text("\n".join(script))
            result = subprocess.run(
                ["jags", "script"], cwd=directory, capture_output=True, text=True
            )
            if not (directory / "CODAindex.txt").exists():
                raise RuntimeError(result.stdout[-600:] + result.stderr[-600:])
            nodes = (directory / "CODAindex.txt").read_text().split()[::3]
            coda = pd.read_csv(directory / "CODAchain1.txt", sep=r"\s+", header=None)[1]
        table = pd.DataFrame(coda.to_numpy().reshape(len(nodes), -1).T, columns=nodes)
        return table.rename(columns=peer["nodes"]).assign(**{".chain": chain})

    with ThreadPoolExecutor(chains) as pool:
        return pd.concat(pool.map(run_chain, range(chains)), ignore_index=True)
