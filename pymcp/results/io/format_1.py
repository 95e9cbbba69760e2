"""Update the header of a file in format 1."""

import re
from typing import Any

import pandas as pd

from pymcp.compiler.pipeline import compile_model


def rename_enum_levels(header: dict[str, Any], data: pd.DataFrame) -> dict[str, Any]:
    """Return `header` with the parameter names that its data give.

    Format 1 labeled an Enum level as `Arm.TREATED`, but stored only its value. Both sort by value,
    so the old and new names correspond by position.
    """
    if not any("." in name for name in header["scalars"]):
        return header
    arguments = header["arguments"]
    defaults: dict[str, Any] = {"prior": None, "min_segment": None, "wide_slopes": []}
    model = compile_model(data=data, **arguments | defaults).model
    old_names = [*header["parameters"], *header["scalars"]]
    new_names = [*model.parameter, *model.scalar_names]
    if len(old_names) != len(new_names):
        return header
    renames = {
        old: new for old, new in zip(old_names, new_names, strict=True) if old != new and "." in old
    }

    def rename(name: str) -> str:
        return renames.get(name, name)

    def rename_priors(priors: dict[str, str]) -> dict[str, str]:
        return {
            rename(name): re.sub(r"[\w.]+", lambda match: rename(match[0]), text)
            for name, text in priors.items()
        }

    return header | {
        "arguments": arguments
        | {
            "prior": rename_priors(arguments["prior"]),
            "wide_slopes": list(map(rename, arguments["wide_slopes"])),
        },
        "priors": rename_priors(header["priors"]),
        "parameters": list(map(rename, header["parameters"])),
        "scalars": list(map(rename, header["scalars"])),
        "fit": header["fit"] | {"truth": {rename(k): v for k, v in header["fit"]["truth"].items()}},
    }
