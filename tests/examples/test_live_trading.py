import os
import re
import shutil
import subprocess
import sys

import ticktree
from tests import harness
from tests.harness.processes import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def leftovers(address):
    with ticktree.Predictor(address) as predictor:
        return [each.name for each in predictor.list() if each.name.startswith("simulated-")]


def test_python_trades_the_planted_pattern(predictor_address, evaluator_address):
    servers = "--predictor", predictor_address, "--evaluator", evaluator_address
    out = run(sys.executable, ROOT / "examples" / "live_trading.py", *servers, "--bars", "300")
    assert "SIMULATED" in out
    trades, profit = re.search(r"bar 300: .*, (\d+) trades, net profit (\S+),", out).groups()
    assert int(trades) > 20
    assert float(profit) > 1000
    assert leftovers(predictor_address) == []


def test_node_answers_from_triggers_as_the_server_does(predictor_address, tmp_path):
    for folder in ("protos", "examples/node"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    folder, node = tmp_path / "examples" / "node", harness.tool("node")
    env = os.environ | {"PATH": os.pathsep.join([os.path.dirname(node), os.environ["PATH"]])}
    quietly = "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"
    run(harness.tool("npm"), "install", "--ignore-scripts", *quietly, cwd=folder, env=env)
    assert not (folder / "package-lock.json").exists()

    out = run(node, "live_trading.js", predictor_address, "300", cwd=folder)
    assert "SIMULATED" in out
    assert int(re.search(r"300 prices, (\d+) answered", out)[1]) > 30
    assert int(re.search(r"(\d+) orders, 0 corrections", out)[1]) > 20
    # No JavaScript number has this value.
    assert f"at {1_704_067_200_000_000_001 + 5300 * 120 * 10**9} ns" in out
    assert leftovers(predictor_address) == []
