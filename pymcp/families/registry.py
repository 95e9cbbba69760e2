"""The families, by the name that `family=` takes."""

from pymcp.families.base import Family
from pymcp.families.beta import Beta
from pymcp.families.binomial import Bernoulli, Binomial
from pymcp.families.gamma import Gamma
from pymcp.families.gaussian import Gaussian
from pymcp.families.lognormal import Lognormal
from pymcp.families.negative_binomial import NegativeBinomial
from pymcp.families.poisson import Poisson
from pymcp.families.student import Student

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Student(),
        Binomial(),
        Bernoulli(),
        Poisson(),
        NegativeBinomial(),
        Lognormal(),
        Gamma(),
        Beta(),
    )
}
