"""Check an installed wheel, from outside the checkout, with or without h5py."""

from importlib.util import find_spec

import pymcp

assert find_spec("grammar") is None, "grammar/ was installed as a top-level package"
fit = pymcp.example("nile").fit(seed=1)
assert "cp_1" in fit.pymc_model.named_vars
assert "cp_1" in fit.idata["posterior"]
try:
    fit.save("fit.nc")
except pymcp.McpError as error:
    if find_spec("h5py") or "h5py" not in str(error):
        raise
    print(f"Without h5py: {error}")
else:
    assert pymcp.load("fit.nc").draws().equals(fit.draws())
