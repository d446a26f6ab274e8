"""Keep dependencies from reporting usage. They read these switches when first imported."""

import os


def disable() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["BENTOML_DO_NOT_TRACK"] = "True"  # BentoML does not accept "1".
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
