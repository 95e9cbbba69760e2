"""Time zones as JSON values, and back."""

import datetime
import os
import zoneinfo

import pandas as pd
from dateutil import tz

from pymcp.errors import McpError

_LOCAL_ZONE = "tzlocal()"  # pandas' name for the zone of the machine


def encode_time_zone(zone: datetime.tzinfo | None) -> str | float | None:
    """Return the name of `zone` or, if it has none, its fixed offset in seconds."""
    if zone is None:
        return None
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):  # the latter is pytz's
        return str(key)
    # The zone of the machine has no name, and the file may be loaded on another machine.
    if isinstance(zone, tz.tzlocal) or (isinstance(zone, tz.tzfile) and zone == tz.gettz()):
        return _LOCAL_ZONE + _find_local_zone_name()
    if (offset := zone.utcoffset(None)) is None:
        raise McpError(
            f"Cannot save the time zone {zone!r}, which has no name and no fixed offset. Convert "
            "the column to a named zone, as with .dt.tz_convert('Europe/Berlin'), and fit again."
        )
    return offset.total_seconds()


def decode_time_zone(zone: str | float) -> datetime.tzinfo | None:
    if not isinstance(zone, str):
        return datetime.timezone(datetime.timedelta(seconds=zone))
    if zone.startswith(_LOCAL_ZONE):
        name = zone.removeprefix(_LOCAL_ZONE)
        zone = _LOCAL_ZONE if name in ("", _find_local_zone_name()) else name
    return pd.Timestamp(0, tz=zone).tz


def _find_local_zone_name() -> str:
    """Return the IANA name of the machine's zone, or "" if it is unknown."""
    source = os.environ.get("TZ") or os.path.realpath("/etc/localtime")
    name = source.lstrip(":").rpartition("zoneinfo/")[2]
    try:
        return str(zoneinfo.ZoneInfo(name))
    except zoneinfo.ZoneInfoNotFoundError, ValueError:
        return ""
