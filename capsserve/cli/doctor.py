"""`capsserve doctor`."""

import json
from dataclasses import asdict

from capsserve.errors import CapsserveError

from . import flags
from .terminal import printable


def doctor(model: flags.ModelFlag = "digits", as_json: flags.JsonFlag = False) -> None:
    """Say which back ends and devices work here, and why the others do not."""
    from capsserve.backends.diagnosis import diagnose

    findings = []
    for finding in diagnose(model):
        findings.append(finding)
        if not as_json:
            print(f"{finding.status:<12}{finding.subject:<22}{printable(finding.detail)}", flush=True)
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings]))
    if broken := [finding.subject for finding in findings if finding.status == "broken"]:
        raise CapsserveError(f"the report says how to fix: {', '.join(broken)}")
