"""A fit as one netCDF file. docs/serialization.md describes the format."""

import json
import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, BinaryIO, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError, format_list, prefix_errors, warn
from pymcp.model.draws import Draws
from pymcp.results.io import files, format_1
from pymcp.results.io.datatree import SAMPLE_DIMS, build_dataset
from pymcp.results.io.frame_codec import FrameEncoder, decode_frame
from pymcp.results.io.saved_data import select_saved_data
from pymcp.results.state import FitState

FORMAT = 2


def save(
    fit: FitState,
    path: str | os.PathLike[str],
    *,
    columns: Literal["used", "all"] | Sequence[str] = "used",
) -> None:
    """Write the fit to one netCDF file, for `pymcp.load`.

    Args:
        path: The file to write. An existing file keeps its mode, and stays intact on failure.
        columns: "used" stores only the data columns that the model uses, and a list adds further
            ones. "all" stores the whole frame, with its index and `attrs`.

    Raises:
        OSError: If the file is read-only, the directory does not exist or the disk is full.

    Example:
        >>> fit.save("fit.nc", columns=["site"])
        >>> pymcp.load("fit.nc").summary()
    """
    _require_h5py("save")
    import xarray as xr

    target, encoder = files.resolve_path(path), FrameEncoder()
    files.check_writable(target)
    header = _build_header(fit)
    header["data"] = encoder.encode_frame(select_saved_data(fit.compiled, columns))
    attributes = {"pymcp_format": FORMAT, "header": json.dumps(header)}
    arrays = {f"array_{i}": (f"length_{i}", array) for i, array in enumerate(encoder.arrays)}
    groups = {"/": xr.Dataset(attrs=attributes), "data": xr.Dataset(arrays)}
    for name, draws in (("posterior", fit.posterior_draws), ("prior", fit.prior_draws)):
        if draws is not None:
            groups[name] = build_dataset(fit.model, draws.values)
    if fit.posterior_draws is not None and len(fit.model.latent_rows):
        imputed = ((*SAMPLE_DIMS, "row"), fit.posterior_draws.imputed)
        groups["imputed"] = xr.Dataset({"response": imputed}, {"row": fit.model.latent_rows})
    # HDF5 can crash the process when the disk fills, so it only ever writes to memory.
    files.write_with_checksum(target, xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))
    if encoder.unsupported_types:
        types = format_list(sorted(encoder.unsupported_types))
        warn(f"The data hold values of type {types}, saved as text.")


def read_state(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the fields of the `FitState` in a file."""
    _require_h5py("load")
    with prefix_errors(f"Cannot load {str(path)!r}"), files.resolve_path(path).open("rb") as file:
        files.verify_checksum(file)
        header, arrays, draws = _read_contents(file)
        data = decode_frame(header["data"], arrays)
        if header["arguments"]["saved_format"] == 1:
            header = format_1.rename_enum_levels(header, data)
        compiled = _recompile_model(header, data)
    fields = {"compiled": compiled, **header["fit"], "warnings": tuple(header["fit"]["warnings"])}
    if (posterior := draws.get("posterior")) is not None:
        fields["posterior_draws"] = Draws(posterior, draws.get("imputed", posterior[..., :0]))
    if (prior := draws.get("prior")) is not None:
        shape = (*prior.shape[:2], len(compiled.model.latent_rows))
        fields["prior_draws"] = Draws(prior, np.broadcast_to(np.nan, shape))
    return fields


def _require_h5py(function_name: str) -> None:
    if find_spec("h5py") is None:
        raise McpError(
            f"{function_name}() requires h5py, which is not installed. Run `pip install h5py` or, "
            "if it has no build for this version of Python, use Python 3.14. Without h5py, "
            "fit.draws().to_csv(path) exports the draws."
        )


def _build_header(fit: FitState) -> dict[str, Any]:
    compiled = fit.compiled
    return {
        "arguments": dict(compiled.arguments),
        "priors": compiled.prior_strings,
        "parameters": list(fit.model.parameter),
        "scalars": fit.model.scalar_names,
        "date_orders": compiled.encoder.coding.date_orders,
        "fit": {
            "sampler": fit.sampler,
            "warmup": fit.warmup,
            "thresholds": dict(fit.thresholds),
            "truth": dict(fit.truth),
            "warnings": fit.warnings,
        },
    }


def _read_contents(
    file: BinaryIO,
) -> tuple[dict[str, Any], list[np.ndarray], dict[str, np.ndarray]]:
    """Return the header, the arrays of the data, and the draws by group."""
    import h5netcdf

    with h5netcdf.File(file, "r") as root:
        file_format = int(root.attrs["pymcp_format"])
        if file_format > FORMAT:
            raise McpError(
                f"The file has format {file_format}, and this version of pymcp reads formats up "
                f"to {FORMAT}. Upgrade pymcp."
            )
        header, data = json.loads(root.attrs["header"]), root["data"].variables
        # A fit that was first saved in an older format records that, and keeps its rules.
        header["arguments"] = {"saved_format": file_format} | header["arguments"]
        arrays = [data[f"array_{i}"][...] for i in range(len(data))]
        draws = {
            group: np.dstack([root[group][parameter][...] for parameter in header["parameters"]])
            for group in ("posterior", "prior")
            if group in root.groups
        }
        if "imputed" in root.groups:
            draws["imputed"] = root["imputed"]["response"][...]
    return header, arrays, draws


def _recompile_model(header: dict[str, Any], data: pd.DataFrame) -> CompiledModel:
    """Compile the model with the priors that it was sampled under, not the current defaults."""
    compiled = compile_model(data=data, **header["arguments"], saved_priors=header["priors"])
    if compiled.model.scalar_names != header["scalars"]:
        raise McpError("This version of pymcp gives the model other parameters than the file has.")
    compiled.encoder.coding.date_orders.update(header.get("date_orders", {}))
    return compiled
