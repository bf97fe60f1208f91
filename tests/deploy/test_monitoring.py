import subprocess
import sys

import yaml

from tests.deploy.queries import panel_queries
from tests.harness.processes import ROOT, tool

MONITORING = ROOT / "monitoring"


def promtool_test(path):
    subprocess.run([tool("promtool"), "test", "rules", path], check=True)


def test_the_generated_files_are_current():
    subprocess.run([sys.executable, MONITORING / "generate.py", "--check"], check=True)


def test_the_alerts_pass_their_tests():
    promtool_test(MONITORING / "alerts.test.yml")


def test_every_alert_fires_in_a_test_and_has_a_runbook_entry():
    groups = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == alerts
    runbook = (ROOT / "docs/operations.md").read_text()
    assert [alert for alert in alerts if f"`{alert}`" not in runbook] == []


def test_a_pod_with_an_old_copy_neither_doubles_nor_falsifies_a_panel(tmp_path):
    series = [
        {"series": f'{metric}{{{labels}, instance="{pod}"}}', "values": str(value)}
        for pod, progress, shown in [("old", 10, 5), ("new", 20, -1), ("also new", 20, -1)]
        for labels, metric, value in [
            ('instrument="X"', "ticktree_instrument_ticks", progress),
            ('instrument="X"', "ticktree_instrument_position", shown),
            ('stream="s", approach="a"', "ticktree_track_samples", progress),
            ('stream="s", approach="a"', "ticktree_track_gain", shown),
        ]
    ]
    expected = [
        {"expr": panel_queries()[panel], "exp_samples": [{"labels": labels, "value": -1}]}
        for panel, labels in [
            (("models", "Position", "A"), '{instrument="X"}'),
            (("strategies", "Gain", "A"), '{stream="s", approach="a"}'),
        ]
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": expected}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    promtool_test(tmp_path / "test.yml")
