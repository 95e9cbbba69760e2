"""Compile formulas, data and priors to a `CompiledModel`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymcp.compiler import checks
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.design import Design, build_design
from pymcp.compiler.prior_assignment import (
    assign_priors,
    build_default_priors,
    check_deviation_priors,
    collect_mu_offsets,
    read_user_priors,
)
from pymcp.compiler.x_selection import select_x
from pymcp.data.frames import convert_to_frame
from pymcp.data.variables import EncodingState, VariableEvaluator, check_cell_count
from pymcp.errors import McpError
from pymcp.families.registry import FAMILIES
from pymcp.formula.model_formula import read_model_formula
from pymcp.priors.min_segment import read_min_segment
from pymcp.priors.resolver import Resolver
from pymcp.priors.user import convert_priors_to_text, read_prior
from pymcp.syntax.parser import get_model_texts


@np.errstate(all="ignore")  # a column that overflows gets an error that names it
def compile_model(
    model: str | Sequence[str],
    data: Any,
    *,
    prior: Mapping[str, Any] | None = None,
    family: str = "gaussian",
    link: str | None = None,
    par_x: str | None = None,
    min_segment: Any = None,
    needs_response: bool = True,
    wide_slopes: Iterable[str] = (),
    untruncated: bool = False,
    saved_format: int | None = None,
    saved_priors: Mapping[str, str] | None = None,
) -> CompiledModel:
    """Validate the arguments of `mcp` and compile them, or raise an `McpError`.

    Args:
        needs_response: If False, the responses may be absent, missing or constant.
        wide_slopes: The names to pass to `CompiledModel.with_wide_slopes`.
        untruncated: Whether to apply `CompiledModel.without_truncation`.
        saved_format: The format of the file that is being loaded, whose input is not checked
            again. Format 1 has no centered group terms, and an empty side of `T()` is unbounded.
        saved_priors: The `prior_strings` of a saved fit. They replace the current default priors.
    """
    formula = read_model_formula(get_model_texts(model))
    link = checks.select_link(formula, family, link)
    frame = convert_to_frame(data)
    coding = EncodingState(pi_is_column="pi" in frame.columns, saved_format=saved_format)
    evaluator = VariableEvaluator(frame, coding)
    checks.check_columns(formula, evaluator)
    check_cell_count(len(frame), len(formula.variables))
    x = select_x(formula, evaluator, par_x)
    design = build_design(formula, FAMILIES[family], link, evaluator, x)
    if saved_format == 1:
        design = _remove_group_shifts(design)
    problem = _find_response_problem(design, evaluator, link)
    if problem and needs_response:
        raise McpError(f"{problem} Fitting needs one that varies; to simulate, use sample=False.")

    encoder, rows = design.encoder, design.model.rows
    axis, change_points = encoder.x_axis, design.model.change_points
    resolver = Resolver(design.model.parameter, frame, axis, encoder.par_x, formula.responses[0])
    texts = convert_priors_to_text(prior, resolver)
    default_priors = build_default_priors(design, problem is None)
    user_priors = read_user_priors(design, texts, resolver, saved_format)
    restriction = read_min_segment(min_segment, axis, rows, change_points, saved_format)
    specification, priors = assign_priors(design, default_priors, user_priors, restriction)
    check_deviation_priors(specification, texts)

    variables = [*formula.variables, *formula.cp_variables]
    nodes = [*variables, *(node for offset in encoder.offsets for node in offset)]
    predictor_cols = [encoder.par_x, *(c for node in nodes for c in evaluator.find_columns(node))]
    factor_cols = [*filter(None, map(evaluator.get_factor_column, variables))]
    # A column that is only compared with a level, as in I(arm == "B"), has levels but no axis.
    factor_cols += [c for c in predictor_cols if c and c in coding.levels and c not in coding.axes]
    formulas = tuple(segment.text for segment in formula.segments)
    compiled = CompiledModel(
        model=specification,
        data=frame,
        formulas=formulas,
        predictor_cols=tuple(dict.fromkeys(filter(None, predictor_cols))),
        factor_levels={column: tuple(coding.levels[column]) for column in factor_cols},
        encoder=encoder,
        priors=priors,
        term_labels=design.table.term_labels,
        min_segment_label=restriction.label,
        response_problem=problem,
        arguments={
            "model": list(formulas),
            "prior": texts,
            "family": family,
            "link": link,
            "par_x": x.text if x else None,
            "min_segment": restriction.argument,
            "needs_response": needs_response,
            "wide_slopes": [],
            "untruncated": False,
        }
        | ({"saved_format": 1} if saved_format == 1 else {}),
    )
    if wide_slopes:
        compiled = compiled.with_wide_slopes(wide_slopes)
    if untruncated:
        compiled = compiled.without_truncation()
    return _restore_default_priors(compiled, saved_priors, resolver) if saved_priors else compiled


def _remove_group_shifts(design: Design) -> Design:
    responses = tuple(
        replace(response, blocks=tuple(replace(block, shifts={}) for block in response.blocks))
        for response in design.model.responses
    )
    return replace(design, model=replace(design.model, responses=responses))


def _find_response_problem(design: Design, evaluator: VariableEvaluator, link: str) -> str | None:
    offsets = {id(offset): offset for offset in collect_mu_offsets(design.model)}
    problems = (
        checks.find_response_problem(design.encoder, evaluator, design.model.rows, link, offset)
        for offset in offsets.values()
    )
    return next(filter(None, problems), None)


def _restore_default_priors(
    compiled: CompiledModel, saved_priors: Mapping[str, str], resolver: Resolver
) -> CompiledModel:
    restored = {}
    for name, prior in compiled.priors.items():
        text = saved_priors.get(name, prior.rule)
        if prior.is_default and text not in (prior.rule, compiled.prior_strings[name]):
            value = read_prior(compiled.model.parameter[name], text, resolver).value
            restored[name] = replace(prior, value=value)
    return compiled.with_default_priors(restored)
