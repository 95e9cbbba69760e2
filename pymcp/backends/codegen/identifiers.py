"""Identifiers for generated code.

A user's text reaches code in two forms only: as an identifier made here, or as an escaped literal.
"""

import re
import unicodedata
from collections.abc import Mapping

from pymcp.model.spec import Model

MAX_STEM_LENGTH = 60
# The literal identifiers of generated code that a stem and a suffix could also spell.
RESERVED_IDENTIFIERS = frozenset({"n_rows", "n_earlier", "observed_row", "missing_row"})


class Identifiers:
    """A unique identifier for each parameter, and for each quantity that belongs to a name.

    The latter are a stem and a suffix. Stems are unique among parameters, among grouping columns,
    among responses and among data columns, and no two of these categories share a suffix.
    """

    def __init__(self, model: Model, forbidden_pattern: str) -> None:
        """`forbidden_pattern` matches the characters that an identifier cannot contain."""
        self._forbidden_pattern = forbidden_pattern
        self._parameters = self._assign_stems({name: name for name in model.parameter})
        self._groups = self._assign_stems({column: column for column in model.levels})
        self._responses = self._assign_stems({r.name: r.name for r in model.responses})
        self._columns = self._assign_stems(_describe_columns(model))
        self._reserved = RESERVED_IDENTIFIERS | set(self._parameters.values())

    def get_parameter(self, name: str, suffix: str = "") -> str:
        stem = self._parameters[name]
        return self._add_suffix(stem, suffix) if suffix else stem

    def get_group(self, group_col: str, suffix: str) -> str:
        return self._add_suffix(self._groups[group_col], suffix)

    def get_response(self, name: str, suffix: str) -> str:
        """Return `suffix` alone if the model has one response."""
        is_single = len(self._responses) == 1
        return suffix if is_single else self._add_suffix(self._responses[name], suffix)

    def get_column(self, index: int, suffix: str = "column") -> str:
        return self._add_suffix(self._columns[index], suffix)

    def get_distance(self, segment: int) -> str:
        return self._add_suffix(f"segment_{segment}", "x")

    def _add_suffix(self, stem: str, suffix: str) -> str:
        identifier = f"{stem}_{suffix}"
        while identifier in self._reserved:
            identifier += "_"
        return identifier

    def _assign_stems[Key](self, texts: Mapping[Key, str]) -> dict[Key, str]:
        stems: dict[Key, str] = {}
        used: set[str] = set()
        # Texts that are valid identifiers go first, so that they keep their spelling.
        for key in sorted(
            texts, key=lambda key: self._sanitize_identifier(texts[key]) != texts[key]
        ):
            base = stem = self._sanitize_identifier(texts[key])
            version = 1
            while stem in used:
                version += 1
                stem = f"{base}_v{version}"
            used.add(stem)
            stems[key] = stem
        return stems

    def _sanitize_identifier(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text)  # the form in which Python compares identifiers
        text = re.sub(self._forbidden_pattern, "_", text)[:MAX_STEM_LENGTH]
        text = "".join(letter if f"a{letter}".isidentifier() else "_" for letter in text)
        return text if text[:1].isalpha() and text[:1].isidentifier() else f"v{text}"


def _describe_columns(model: Model) -> dict[int, str]:
    """Name each data column after the simplest coefficient that multiplies it."""
    descriptions: dict[int, str] = {}
    for response in model.responses:
        for term in sorted(response.terms, key=lambda term: (term.power, term.dpar != "mu")):
            if term.column is not None:
                name = model.parameter[term.parameter].population_parameter or term.parameter
                stem = re.sub(r"_\d+$", "", name).removeprefix(response.prefix)
                descriptions.setdefault(term.column, stem)
    for point in model.change_points:
        for term in point.terms:
            if term.column is not None:
                descriptions.setdefault(term.column, term.parameter.removeprefix(f"{point.name}_"))
    for offset in model.offsets:
        descriptions.setdefault(offset.column, "offset")
    return descriptions
