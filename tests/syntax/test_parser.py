"""Syntax trees and parse errors."""

import pickle

import pytest

from pymcp.errors import McpError
from pymcp.syntax import ast, parse_expression, parse_hypothesis, parse_model, parse_prior


def format_tree(node):
    match node:
        case None:
            return "_"
        case ast.Number():
            return f"{node.value:g}"
        case ast.Name():
            return node.name
        case ast.Text():
            return repr(node.value)
        case ast.Formula():
            head, parts = "~", (node.response, node.additions, node.terms)
        case ast.PriorExpression():
            if node.bounds is None:
                return format_tree(node.value)
            head, parts = "T", (node.value, node.bounds.lower, node.bounds.upper)
        case ast.Group():
            head, parts = "|" if node.is_correlated else "||", node.children
        case ast.Keyword():
            head, parts = f"{node.name}=", node.children
        case _:
            fallback = {ast.Sum: "+", ast.Negative: "-"}.get(type(node))
            head = fallback or getattr(node, "operator", None) or node.function
            parts = node.children
    return f"({' '.join([head, *map(format_tree, parts)])})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ 1", "(~ y _ 1)"),
        ("~ 0 + x - 1", "(~ _ _ (+ 0 x (- 1)))"),
        ("y | trials(n) + weights(w) ~ x", "(~ y (+ (trials n) (weights w)) x)"),
        ("~ a * b:c + d", "(~ _ _ (+ (* a (: b c)) d))"),
        ("~ (a + b)^2", "(~ _ _ (^ (+ a b) 2))"),
        ("~ I(-x**2^3 / 4)", "(~ _ _ (I (/ (- (^ x (^ 2 3))) 4)))"),
        ("~ I(2^-x * 1e-3 * .5)", "(~ _ _ (I (* (* (^ 2 (- x)) 0.001) 0.5)))"),
        ("~ cp(1 + (1|id))", "(~ _ _ (cp (+ 1 (| 1 id))))"),
        ("~ same((1 + z || id), as = 1)", "(~ _ _ (same (|| (+ 1 z) id) (as= 1)))"),
        ("`a b` ~ `c$,~#` + `q\\``", "(~ a b _ (+ c$,~# q`))"),
        ("höjd ~ 时间 + समय + .a.b + T", "(~ höjd _ (+ 时间 समय .a.b T))"),
        ("cbind(a, b) ~ a/b", "(~ (cbind a b) _ (/ a b))"),
        ("~ as.factor(g) + splines::ns(z, 3)", "(~ _ _ (+ (factor g) (ns z 3)))"),
        ("~ I(z >= 1 + w) + I(g == 'B')", "(~ _ _ (+ (I (>= z (+ 1 w))) (I (= g 'B'))))"),
        ("~ I(ok == TRUE) + I(z > T)", "(~ _ _ (+ (I (= ok 1)) (I (> z T))))"),
        ("~ I((z != 0) * w)", "(~ _ _ (I (* (!= z 0) w)))"),
        ("~ cp(1, transition = 'linear')", "(~ _ _ (cp 1 (transition= 'linear')))"),
        ("splines ~ splines:z", "(~ splines _ (: splines z))"),
        ("list ~ list.a", "(~ list _ list.a)"),
        ("y ~ 1, ~ ar(1, x),", "(~ y _ 1) (~ _ _ (ar 1 x))"),
        ("m <- list(\r\n y ~ 1, # flat, (\n ~ 0 +\n x\n)", "(~ y _ 1) (~ _ _ (+ 0 x))"),
        (["y ~ 1, ~ 1", "~ x"], "(~ y _ 1) (~ _ _ 1) (~ _ _ x)"),
    ],
)
def test_parse_model(text, expected):
    assert " ".join(map(format_tree, parse_model(text))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2.5e3", "(- 2500)"),
        ("x_2 + 5 - cp_1/10", "(+ x_2 5 (- (/ cp_1 10)))"),
        ("dnorm(0, sd(T))T(0,)", "(T (dnorm 0 (sd T)) 0 _)"),
        ("dt(0, 1, 3) T (, x.z_1)", "(T (dt 0 1 3) _ x.z_1)"),
        ("dunif('2020-01-01', n_cp())", "(dunif '2020-01-01' (n_cp))"),
    ],
)
def test_parse_prior(text, expected):
    assert format_tree(parse_prior(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a == 0", "(= a 0)"),
        ("!(a > 0 | b > 0) & c > 0", "(& (! (| (> a 0) (> b 0))) (> c 0))"),
        ("!a > 0", "(! (> a 0))"),
        ("a<-1", "(< a (- 1))"),
        ("(a + b) * 2 >= c", "(>= (* (+ a b) 2) c)"),
        ("a > 0 | b > 0 & c > 0", "(| (> a 0) (& (> b 0) (> c 0)))"),
        ("((a) > 0 | b > 0) & c > 0", "(& (| (> a 0) (> b 0)) (> c 0))"),
        ("cp_1_id[O'Neil & co] < `cp_1_id[a]b]`", "(< cp_1_id[O'Neil & co] cp_1_id[a]b])"),
    ],
)
def test_parse_hypothesis(text, expected):
    assert format_tree(parse_hypothesis(text)) == expected


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_model, ["y ~ 1", "~ 0 + (x"], "Segment 2: This parenthesis is never closed"),
        (parse_model, "list(y ~ ar(1, x), # a, b\n~ 1, ~ x z)", "Segment 3: .*Put '\\+' between"),
        (parse_model, "y ~ x +", "Something must follow '\\+'"),
        (parse_model, "y ~ x)", "No parenthesis is open"),
        (parse_model, "y ~ `x", "never closed"),
        (parse_model, "y ~ 1, ~ cp(1|id)", "parentheses of its own"),
        (parse_model, "y ~ 1 ~ 0 + x", "mcp 0.3"),
        (parse_model, "y = x", "Formulas look like"),
        (parse_model, "", "ends too soon"),
        (parse_model, "y ~ I(1e999)", "too large"),
        (parse_model, [], "list of formulas"),
        (parse_model, ["y ~ 1", 3], "list of formulas"),
        (parse_prior, "dnorm(0, 1) T(0)", "Priors look like"),
        (parse_hypothesis, "cp_1", "Hypotheses look like"),
        (parse_hypothesis, "0 < cp_1 < 5", "Did not expect '<'"),
        (parse_model, "y ~ z > 0", r"I\(z > 0\)"),
        (parse_expression, "x_1 > 0", "Expressions look like"),
        (parse_model, "y ~ I(z > 0 & w > 1)", "multiply them"),
        (parse_model, "y \u223c x", "ASCII character ~"),
        (parse_model, "~ cp(transition = \u201clinear\u201d)", 'ASCII character "'),
        (parse_expression, 3, "must be text"),
        (parse_hypothesis, None, "must be text"),
    ],
)
def test_parse_error_message(parse, text, message):
    with pytest.raises(McpError, match=message) as caught:
        parse(text)
    error = caught.value
    assert (error.__cause__, error.__context__) == (None, None)  # Lark's errors do not pickle
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_parse_expression():
    assert format_tree(parse_expression("cp_1 + cp_1_id[a] / 2")) == "(+ cp_1 (/ cp_1_id[a] 2))"


def test_parse_error_marks_source_span():
    with pytest.raises(McpError) as caught:
        parse_model("y ~ 1,\n  ~ 0 + x time")
    assert str(caught.value).splitlines()[1:] == ["    ~ 0 + x time", "            ^^^^"]


def test_node_equality_ignores_source_text():
    first, second = parse_model("y ~ (I( x**2 )), ~ I(x^2.0)")
    assert first.terms == second.terms
    assert (first.source, second.terms.source) == ("y ~ (I( x**2 ))", "I(x^2.0)")
