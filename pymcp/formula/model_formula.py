"""The content of the formulas, by segment and dpar, before any data is read."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from pymcp.errors import McpError, format_unknown_name, prefix_errors
from pymcp.families.additions import ADDITIONS
from pymcp.formula.change_point_formula import ChangePointFormula, read_change_point
from pymcp.formula.predictors import INTERCEPT_ONLY, Predictor, read_predictor
from pymcp.formula.term_algebra import WRAPPERS
from pymcp.limits import MAX_COEFFICIENTS, MAX_LAG, MAX_RESPONSES
from pymcp.syntax import parse_model
from pymcp.syntax.ast import (
    Call,
    Formula,
    Group,
    Name,
    Node,
    Number,
    Text,
    flatten_sum,
    is_call,
    parse_boolean,
    parse_integer,
)


@dataclass
class Segment:
    """One formula.

    Attributes:
        predictors: By the name of the dpar.
        wrappers: The calls such as `sigma()` and `cp()`, by function.
        change_point: The change point at the start of the segment. Segment 1 has the default.
    """

    text: str
    predictors: dict[str, Predictor] = field(default_factory=dict)
    wrappers: dict[str, Call] = field(default_factory=dict)
    change_point: ChangePointFormula = field(default_factory=ChangePointFormula)

    @property
    def cp_group(self) -> Name | None:
        return self.change_point.group.column if self.change_point.group else None

    @property
    def is_joined(self) -> bool:
        """Whether `mu` has no intercept here."""
        return self.predictors["mu"].is_joined

    @property
    def column_nodes(self) -> list[Node]:
        """The distinct variables, offsets and grouping columns, those of `cp()` included."""
        nodes: list[Node] = [self.cp_group] if self.cp_group else []
        nodes += self.change_point.covariates.variables
        for predictor in self.predictors.values():
            nodes += [*predictor.variables, *predictor.offsets]
            nodes += [group.column for group in predictor.groups]
        return list(dict.fromkeys(nodes))


@dataclass
class ModelFormula:
    """All formulas. Instances are shared through a cache, so callers must not modify them.

    Attributes:
        responses: The response columns.
        additions: Columns, by key of `ADDITIONS`.
        scale_weights: The `scale` argument of `weights()`.
        lag_orders: The largest order of "ar" and of "ma" in any segment.
        cp_group: The grouping column of the change points.
    """

    responses: tuple[str, ...] = ()
    additions: dict[str, str] = field(default_factory=dict)
    scale_weights: bool | None = None
    lag_orders: dict[str, int] = field(default_factory=lambda: {"ar": 0, "ma": 0})
    series: str | None = None
    threshold: float | None = None
    cp_group: str | None = None
    segments: list[Segment] = field(default_factory=list)

    @property
    def has_lags(self) -> bool:
        return any(self.lag_orders.values())

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [predictor for s in self.segments for predictor in s.predictors.values()]

    @cached_property
    def variables(self) -> list[Node]:
        """The distinct variables of the dpars' predictors."""
        return list(dict.fromkeys(v for predictor in self.predictors for v in predictor.variables))

    @cached_property
    def cp_variables(self) -> list[Node]:
        """The distinct covariates of the change points."""
        variables = (v for s in self.segments for v in s.change_point.covariates.variables)
        return list(dict.fromkeys(variables))

    @cached_property
    def group_cols(self) -> list[str]:
        columns = [group.column.name for p in self.predictors for group in p.groups]
        return list(dict.fromkeys([self.cp_group, *columns] if self.cp_group else columns))

    def has_predictor(self, dpar: str) -> bool:
        return any(dpar in segment.predictors for segment in self.segments)


@lru_cache(maxsize=256)
def read_model_formula(texts: tuple[str, ...]) -> ModelFormula:
    formula, coefficient_count = ModelFormula(), 0
    for index, node in enumerate(parse_model(texts), start=1):
        with prefix_errors(f"Segment {index}"):
            if index == 1:
                _read_responses(node, formula)
                _read_additions(node, formula)
            else:
                _check_left_side_is_empty(node)
            segment = _read_segment(node, index, formula)
        formula.segments.append(segment)
        coefficient_count += sum(p.min_coefficient_count for p in segment.predictors.values())
        check_coefficient_count(coefficient_count)
    return formula


def check_coefficient_count(coefficient_count: int) -> None:
    if coefficient_count > MAX_COEFFICIENTS:
        raise McpError(
            f"The model has more than {MAX_COEFFICIENTS:,} coefficients, which is the limit. "
            "A factor with many levels is better as a group term, such as (1|id)."
        )


def _get_column_name(node: Node, subject: str) -> str:
    if not isinstance(node, Name):
        raise node.create_error(
            f"{subject} must be the name of one column. Compute it in the data first."
        )
    return node.name


def _read_responses(node: Formula, formula: ModelFormula) -> None:
    left_side = node.response
    if left_side is None:
        raise node.create_error("The first formula must name the response, as in 'y ~ 1'.")
    responses = left_side.children if is_call(left_side, "cbind") else (left_side,)
    if not 1 <= len(responses) <= MAX_RESPONSES:
        raise left_side.create_error(f"cbind() takes from 1 to {MAX_RESPONSES} response columns.")
    for response in responses:
        if is_call(response, "log", "log10", "log1p"):
            raise response.create_error(
                "The response cannot be transformed in the formula. To model log(y), name the "
                "column itself and use family='lognormal'; or compute a new column."
            )
        if len(responses) == 2 and not isinstance(response, Name):
            raise response.create_error(
                "cbind() lists response columns. For a binomial response, write "
                "'successes | trials(n)'."
            )
        name = _get_column_name(response, "The response")
        if name in formula.responses:
            raise response.create_error(f"The response '{name}' is listed twice.")
        formula.responses += (name,)


def _read_additions(node: Formula, formula: ModelFormula) -> None:
    for call in flatten_sum(node.additions) if node.additions else ():
        if not isinstance(call, Call):
            usages = ", ".join(f"{name}(column)" for name in ADDITIONS)
            raise call.create_error(f"Only these additions may follow the response: {usages}.")
        name = call.function
        if name not in ADDITIONS:
            raise call.create_error(format_unknown_name("addition", name, ADDITIONS))
        if name in formula.additions:
            raise call.create_error(f"{name}() is given twice.")
        arguments = call.bind_arguments("column", *(["scale"] if name == "weights" else []))
        column = _get_column_name(arguments["column"], f"The argument of {name}()")
        if column in formula.responses:
            raise call.create_error(f"The response cannot be its own {name}.")
        formula.additions[name] = column
        if "scale" in arguments:
            formula.scale_weights = parse_boolean(arguments["scale"], "scale")


def _check_left_side_is_empty(node: Formula) -> None:
    left_side = node.response or node.additions
    if left_side is None:
        return
    terms = node.terms.source
    groups = [part.source for part in left_side.iter_nodes() if isinstance(part, Group)]
    replacement = f"~ cp({groups[0]}) + {terms}" if groups else f"~ {terms}"
    reason = "Only the first formula has a left side"
    if not (isinstance(left_side, Name) or is_call(left_side, "cbind")):
        reason = "A change point on the left of '~' is mcp 0.3's syntax"
    raise left_side.create_error(f"{reason}. Write '{replacement}'.")


def _read_segment(node: Formula, index: int, formula: ModelFormula) -> Segment:
    segment, unwrapped_nodes = Segment(node.source), []
    for addend in flatten_sum(node.terms):
        if not (isinstance(addend, Call) and addend.function in WRAPPERS):
            unwrapped_nodes.append(addend)
        elif addend.function in segment.wrappers:
            raise addend.create_error(
                f"{addend.function}() appears twice. Put all its terms in one."
            )
        else:
            segment.wrappers[addend.function] = addend
    if "mu" not in segment.wrappers:
        segment.predictors["mu"] = read_predictor(unwrapped_nodes, index)
    elif unwrapped_nodes:
        raise unwrapped_nodes[0].create_error("With mu(), all terms for the mean go inside it.")
    for function, call in segment.wrappers.items():
        if function == "cp":
            if index == 1:
                raise call.create_error(
                    "The first segment has no change point. Move cp() to the next segment."
                )
            segment.change_point = read_change_point(call)
            if column := segment.cp_group:
                _set_once(formula, "cp_group", column.name, column, "grouping column in cp()")
        elif function in formula.lag_orders:
            segment.predictors.update(_read_lags(call, index, formula))
        else:
            addends = flatten_sum(call.get_only_argument("terms"))
            segment.predictors[function] = read_predictor(addends, index)
    return segment


def _read_lags(call: Call, segment: int, formula: ModelFormula) -> dict[str, Predictor]:
    kind, arguments = call.function, call.bind_arguments("order", "terms", "series", "threshold")
    order = parse_integer(arguments["order"], f"The order of {kind}()", 0, MAX_LAG)
    formula.lag_orders[kind] = max(formula.lag_orders[kind], order)
    if series := arguments.get("series"):
        column = series.value if isinstance(series, Text) else _get_column_name(series, "series")
        _set_once(formula, "series", column, series, "series column")
    if threshold := arguments.get("threshold"):
        if not (isinstance(threshold, Number) and 0 < threshold.value < 1):
            raise threshold.create_error("The threshold must be a number between 0 and 1.")
        _set_once(formula, "threshold", threshold.value, threshold, "threshold")
    predictor = INTERCEPT_ONLY
    if terms := arguments.get("terms"):
        if order == 0:
            raise terms.create_error(f"{kind}(0) has no lags, and so takes no terms.")
        for node in terms.iter_nodes():
            if isinstance(node, Group) or is_call(node, "offset"):
                raise node.create_error(f"{kind}() takes no group terms and no offset.")
        predictor = read_predictor(flatten_sum(terms), segment)
    return {f"{kind}{lag}": predictor for lag in range(1, order + 1)}


def _set_once(formula: ModelFormula, key: str, value: object, node: Node, subject: str) -> None:
    previous = getattr(formula, key)
    if previous not in (None, value):
        raise node.create_error(f"A model has a single {subject}, and it is already {previous!r}.")
    setattr(formula, key, value)
