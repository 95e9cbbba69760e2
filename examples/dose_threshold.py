"""Does a herbicide reduce a water flea's offspring only above a threshold concentration?

The data are those of Bailer and Oris (1994), from the R package boot (licence: "Unlimited").
"""

from pathlib import Path

import pandas as pd

import pymcp

data = pd.read_csv(Path(__file__).parent / "data" / "nitrofen.csv")
exposed = data.query("concentration > 0")  # the log of the controls is not finite
models = {
    "threshold": "offspring ~ 1, ~ 0 + log(concentration)",
    "line": "offspring ~ 1 + log(concentration)",
}
fits = {
    name: pymcp.mcp(model, exposed, family="poisson", par_x="log(concentration)", seed=1)
    for name, model in models.items()
}

comparison = pymcp.compare(fits, method="evidence", seed=1)
print(comparison.round(2), fits["threshold"].change_points().round(), sep="\n\n")

figure = fits["threshold"].plot(interval=["fitted", "predict"], lines=0, seed=1)
figure.axes[0].set(xlabel="Nitrofen (µg/L)", ylabel="Live offspring in three broods")
figure.savefig("dose_threshold.png", dpi=150)
