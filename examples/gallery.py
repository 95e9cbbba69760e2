"""Plot the example data sets for the README and the docs. Run it in docs/images."""

import pymcp

fits = {
    name: pymcp.example(name).fit(seed=1)
    for name in ("demo", "coal", "sigma", "binomial", "multiple", "ar")
}
figures = {
    "demo": fits["demo"].plot(),
    "coal": fits["coal"].plot(interval="fitted"),
    "sigma": fits["sigma"].plot(interval="predict", seed=1),
    "binomial": fits["binomial"].plot(),
    "multiple": fits["multiple"].plot(),
    "ar1": fits["ar"].plot_dpar("ar1", interval="fitted"),
    "plot_pars": fits["demo"].plot_pars(regex_pars="^cp_"),
    "pp_check": fits["coal"].pp_check(seed=1),
}
for name, figure in figures.items():
    figure.savefig(f"{name}.png")
