"""The free change points, their coefficients and their widths, as proposals see them."""

import numpy as np

from pymcp.backends.native.encoding.prior_tables import get_value_index, list_location_parameters
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.records import ABSENT, RecordArray, create_record
from pymcp.model.spec import Model


def get_x_width(model: Model) -> float:
    return float(model.x_range[1] - model.x_range[0]) or 1.0


def encode_location_parameters(model: Model) -> RecordArray:
    """Each record's `scale` is that of the largest step worth proposing."""
    names, records = list_location_parameters(model), []
    covariates = {
        term.parameter: (point.name, model.rows.columns[term.column])
        for point in model.change_points
        for term in point.terms
        if term.column is not None
    }
    for name in names:
        is_positive = model.parameter[name].is_positive
        intercept_index, mean, scale = ABSENT, 0.0, 1.5 if is_positive else 0.5 * get_x_width(model)
        if name in covariates:
            intercept, column = covariates[name]
            scale /= 2 * column.std() or 1.0
            if intercept in names:
                intercept_index, mean = get_value_index(model, intercept), column.mean()
        records.append(
            create_record(
                tables.LOCATION_PARAMETER,
                value_index=get_value_index(model, name),
                change_point=model.parameter[name].change_point,
                intercept_index=intercept_index,
                covariate_mean=mean,
                is_positive=is_positive,
                scale=scale,
            )
        )
    return np.array(records, tables.LOCATION_PARAMETER)
