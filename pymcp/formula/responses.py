"""Copy the terms of the dpars for each response, under prefixed names."""

from collections.abc import Mapping
from dataclasses import replace

from pymcp.formula.parameter_table import ParameterTable
from pymcp.formula.term_builder import TermBuilder
from pymcp.model.spec import Response


def add_response(
    table: ParameterTable, template: TermBuilder, column: str, prefix: str
) -> Response:
    """Add the parameters of `template` to `table`, and return the response without its floor."""

    def add_prefix(name: str | None) -> str | None:
        return name and prefix + name

    def prefix_keys[Value](values: Mapping[str, Value]) -> dict[str, Value]:
        return {prefix + name: value for name, value in values.items()}

    for parameter in template.table.parameters.values():
        table.add_parameter(
            replace(
                parameter,
                name=prefix + parameter.name,
                population_parameter=add_prefix(parameter.population_parameter),
                response=column,
            )
        )
    for name, scaling in template.table.scalings.items():
        table.scalings[prefix + name] = replace(scaling, shift=prefix_keys(scaling.shift))
    table.term_labels |= prefix_keys(template.table.term_labels)
    terms = tuple(replace(term, parameter=prefix + term.parameter) for term in template.terms)
    blocks = tuple(
        replace(
            block,
            deviations=tuple(prefix + name for name in block.deviations),
            sds=tuple(prefix + name for name in block.sds),
            correlation=add_prefix(block.correlation),
            shifts={prefix + name: prefix_keys(row) for name, row in block.shifts.items()},
        )
        for block in template.blocks
    )
    return Response(column, prefix, terms, blocks, 0.0)
