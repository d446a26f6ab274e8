import json
import os

from tests.packaging.support import run
from tests.support import ROOT, require_program

DEPLOY = ROOT / "deploy"


def compose_config(**variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CAPSSERVE_")} | variables
    command = [require_program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return json.loads(run(*command, env=environment))
