"""Upper limits on the size of a model."""

MAX_CHARACTERS = 20_000  # of a model, a prior or a hypothesis
MAX_NESTING = 50  # calls and operators inside one another
MAX_SEGMENTS = 100
MAX_RESPONSES = 200
MAX_LAG = 50
MAX_POWER = 20  # of I(x^k), (a + b)^k, poly() and a spline's degree
MAX_TERMS = 500  # in one formula, once `*` and `^` are expanded
MAX_COEFFICIENTS = 2_000  # of one response, with a vector of group deviations counted once
MAX_SEGMENT_TERMS = 10_000  # the same, with a coefficient counted in each segment that lists it
MAX_CELLS = 100_000_000  # rows times distinct model columns
