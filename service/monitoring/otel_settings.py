"""Check the OTEL_* variables. The specification has a wrong value ignored with a warning, where the SDK would raise."""

import os
import re
from importlib.metadata import entry_points

_POSITIVE = r"[1-9]\d*"
# The values that are understood, by the pattern of a variable's name.
_VALUES = {
    "OTEL_TRACES_EXPORTER": "otlp|console|none",
    "OTEL_EXPORTER_OTLP_(TRACES_)?PROTOCOL": "grpc|http/protobuf",
    "OTEL_EXPORTER_OTLP_(TRACES_)?COMPRESSION": "gzip|none",
    "OTEL_EXPORTER_OTLP_(TRACES_)?TIMEOUT": r"\d*\.?\d+",
    "OTEL_BSP_.*": _POSITIVE,
    "OTEL_.*_LIMIT": r"\d+",
}
_LISTS = ("OTEL_TRACES_EXPORTER", "OTEL_PROPAGATORS")


def drop_invalid_settings() -> list[str]:
    """Leave in the environment only what the SDK understands. Returns a warning for each value that was dropped."""
    propagators = entry_points(group="opentelemetry_propagator").names
    understood = _VALUES | {"OTEL_PROPAGATORS": "|".join(map(re.escape, [*propagators, "none"]))}
    warnings = []
    for name in list(os.environ):
        if pattern := next((values for names, values in understood.items() if re.fullmatch(names, name)), None):
            setting = os.environ.pop(name).lower()
            given = [value.strip() for value in (setting.split(",") if name in _LISTS else [setting]) if value.strip()]
            valid = [value for value in given if re.fullmatch(pattern, value)]
            warnings += [f"{name}: {value!r} is not supported, and is ignored" for value in given if value not in valid]
            # No compression is the default, and the gRPC exporter refuses its name.
            if valid and not (name.endswith("_COMPRESSION") and valid == ["none"]):
                os.environ[name] = ",".join(valid)
    return warnings
