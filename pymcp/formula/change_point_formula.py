"""The arguments of `cp()`, before any data is read."""

from dataclasses import dataclass

from pymcp.errors import format_unknown_name
from pymcp.formula.predictors import INTERCEPT_ONLY, GroupTerm, read_group_term
from pymcp.formula.term_algebra import Terms, expand_terms
from pymcp.model.transitions import ABRUPT, TRANSITIONS
from pymcp.syntax.ast import Call, Group, Name, Node, Text, flatten_sum, is_call, parse_boolean


@dataclass(frozen=True)
class ChangePointFormula:
    """`cp(covariates + group, transition, truncate)`. The defaults are those of `cp(1)`."""

    covariates: Terms = INTERCEPT_ONLY.terms
    group: GroupTerm | None = None
    transition: str = ABRUPT
    truncate: bool | None = None


def read_change_point(call: Call) -> ChangePointFormula:
    arguments = call.bind_arguments("terms", "transition", "truncate", required_count=0)
    if not arguments:
        raise call.create_error("cp() requires an argument, as in cp(1) or cp(1 + arm + (1|id)).")
    nodes = flatten_sum(arguments["terms"]) if "terms" in arguments else []
    for node in nodes:
        if is_call(node, "same", "offset"):
            raise node.create_error("cp() takes no same() and no offset().")
    covariates = expand_terms(node for node in nodes if not isinstance(node, Group))
    if covariates.intercept is False:
        raise arguments["terms"].create_error(
            "The intercept of cp() is the population change point, and cannot be removed. "
            "Write cp(1 + ...)."
        )
    group = _read_group([node for node in nodes if isinstance(node, Group)])
    truncate = None
    if flag := arguments.get("truncate"):
        truncate = parse_boolean(flag, "truncate")
        if group is None:
            raise flag.create_error(
                "truncate bounds the groups' locations, so it requires a group term, as in "
                "cp((1|id), truncate = FALSE)."
            )
    transition = _read_transition(arguments["transition"]) if "transition" in arguments else ABRUPT
    return ChangePointFormula(covariates, group, transition, truncate)


def _read_group(nodes: list[Group]) -> GroupTerm | None:
    if not nodes:
        return None
    if len(nodes) > 1:
        raise nodes[1].create_error("A change point takes at most one group term.")
    group = read_group_term(nodes[0])
    if group.terms.products or not group.has_intercept:
        raise group.node.create_error(
            f"A change point has no group slopes. It can only vary as (1|{group.column.source})."
        )
    return group


def _read_transition(node: Node) -> str:
    name = node.value if isinstance(node, Text) else node.source
    if not isinstance(node, Text | Name) or name not in TRANSITIONS:
        raise node.create_error(format_unknown_name("transition", name, TRANSITIONS))
    return name
