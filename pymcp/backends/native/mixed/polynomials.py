"""Design columns as polynomials in data columns and steps, with one coefficient per lane.

A step (k, lag) is 1 from `lag` rows after a lane's first row past change point k, where k = 0 is
the start of the lane. A factor (column, lag) is a data column, `lag` rows earlier in the lane. The
sum of any product over a lane's rows is then one suffix sum, wherever the change points lie.
"""

from functools import cache
from typing import NamedTuple

from pymcp.backends.native.mixed.tracing.graph import Value, compress_constant, is_zero

type Pairs = tuple[tuple[int, int], ...]


class Monomial(NamedTuple):
    steps: Pairs = ()
    factors: Pairs = ()


ONE = Monomial()


@cache
def multiply_monomials(first: Monomial, second: Monomial) -> Monomial:
    """Return the product. Locations are ordered, so a later step absorbs an earlier one."""
    steps = {*first.steps, *second.steps}
    latest = [a for a in steps if not any(b != a and b[0] >= a[0] and b[1] >= a[1] for b in steps)]
    return Monomial(tuple(sorted(latest)), tuple(sorted(first.factors + second.factors)))


class Polynomial:
    """A sum of monomials. It supports the operators that `transitions.build_basis` uses."""

    def __init__(self, coefficients: dict[Monomial, Value]) -> None:
        compressed = ((key, compress_constant(value)) for key, value in coefficients.items())
        self.coefficients = {key: value for key, value in compressed if not is_zero(value)}

    def __add__(self, other: Polynomial | Value) -> Polynomial:
        total = dict(self.coefficients)
        addends = other.coefficients if isinstance(other, Polynomial) else {ONE: other}
        for key, value in addends.items():
            total[key] = total[key] + value if key in total else value
        return Polynomial(total)

    def __mul__(self, other: Polynomial | Value) -> Polynomial:
        if not isinstance(other, Polynomial):
            return Polynomial({key: value * other for key, value in self.coefficients.items()})
        total: dict[Monomial, Value] = {}
        for first, first_value in self.coefficients.items():
            for second, second_value in other.coefficients.items():
                key, product = multiply_monomials(first, second), first_value * second_value
                total[key] = total[key] + product if key in total else product
        return Polynomial(total)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Polynomial | Value) -> Polynomial:
        return self + other * -1.0

    def __rsub__(self, other: Value) -> Polynomial:
        return self * -1.0 + other

    def __pow__(self, exponent: float) -> Polynomial:
        return self if exponent == 1 else self * self ** (exponent - 1)

    def apply_lag(self, lag: int) -> Polynomial:
        """Return the value `lag` rows earlier, which is 0 before the start of the lane."""

        def shift_pairs(pairs: Pairs) -> Pairs:
            return tuple((index, old_lag + lag) for index, old_lag in pairs)

        return Polynomial(
            {
                Monomial(shift_pairs(key.steps or ((0, 0),)), shift_pairs(key.factors)): value
                for key, value in self.coefficients.items()
            }
        )
