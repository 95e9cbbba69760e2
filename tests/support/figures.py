"""Read back what a figure shows."""

import numpy as np

import pymcp


def fit_prior(model, data, prior=None, **options):
    return pymcp.mcp(model, data, prior, sample="prior", iter=500, seed=1, **options)


def draw_noise(count):
    return np.random.default_rng(1).normal(size=count)


def find_artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def find_artist(ax, gid):
    (artist,) = find_artists(ax, gid)
    return artist


def get_lines(ax, gid="draws"):
    return [line for collection in find_artists(ax, gid) for line in collection.get_segments()]


def get_points(ax, gid="data"):
    return np.concatenate([collection.get_offsets() for collection in find_artists(ax, gid)])


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def get_band(ax, gid):
    """Return x, the lower edge and the upper edge of the first band with `gid`."""
    vertices = find_artists(ax, gid)[0].get_paths()[0].vertices
    x, indices = np.unique(vertices[:, 0], return_inverse=True)
    lower, upper = np.full(len(x), np.inf), np.full(len(x), -np.inf)
    np.minimum.at(lower, indices, vertices[:, 1])
    np.maximum.at(upper, indices, vertices[:, 1])
    return x, lower, upper


def get_band_limits(ax, gid, at_x):
    x, lower, upper = get_band(ax, gid)
    return np.interp(at_x, x, lower), np.interp(at_x, x, upper)


def get_visible_ticks(axis):
    lower, upper = sorted(axis.get_view_interval())
    return [tick for tick in axis.get_majorticklocs() if lower <= tick <= upper]
