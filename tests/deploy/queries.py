"""The queries in the dashboards that are shipped."""

import json

from tests.harness.processes import ROOT

_VARIABLES = {"$__rate_interval": "1m", "$instrument": ".+", "$stream": ".+"}


def panel_queries():
    """Each query by dashboard, panel and letter, with Grafana's variables filled in."""
    queries = {}
    for path in sorted((ROOT / "monitoring/grafana/dashboards").glob("*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                expression = target["expr"]
                for variable, value in _VARIABLES.items():
                    expression = expression.replace(variable, value)
                queries[path.stem, panel["title"], target["refId"]] = expression
    assert queries
    return queries
