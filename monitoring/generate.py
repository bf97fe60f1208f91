"""Write the dashboards' JSON, and alerts.yml as a PrometheusRule. With --check, only compare."""

import json
import sys
from pathlib import Path

import yaml
from dashboards import DASHBOARDS
from grafana_foundation_sdk.cog.encoder import JSONEncoder

FOLDER = Path(__file__).parent


def generate() -> dict[str, str]:
    rule = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "ticktree"},
        "spec": yaml.safe_load((FOLDER / "alerts.yml").read_text("utf-8")),
    }
    notice = "# Generated from alerts.yml by `make dashboards`.\n"
    return {"prometheus-rule.yaml": notice + yaml.safe_dump(rule, sort_keys=False)} | {
        f"grafana/dashboards/{name}.json": json.dumps(board, cls=JSONEncoder, indent=1) + "\n"
        for name, board in DASHBOARDS.items()
    }


for name, text in generate().items():
    if "--check" not in sys.argv:
        (FOLDER / name).write_text(text, "utf-8")
    elif (FOLDER / name).read_text("utf-8") != text:
        sys.exit(f"monitoring/{name} is out of date: run `make dashboards`.")
