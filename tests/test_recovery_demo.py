"""`make demo-recovery`, run as a user runs it."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_demo_strands_two_payouts_and_settles_both():
    command = [sys.executable, ROOT / "examples" / "recover_payout.py"]
    ran = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert [ast.literal_eval(each) for each in re.findall(r"(?m)^balances: (.*)", ran.stdout)] == [
        {"shop": 10_000, "ann": 0, "bob": 0},
        {"shop": 6_500, "ann": 2_500, "bob": 0},
        {"shop": 6_500, "ann": 2_500, "bob": 0},
        {"shop": 7_500, "ann": 2_500, "bob": 0},
    ]
    outage, listed, shown, retried, rolled_back, cleared = ran.stdout.split("$ saga-result ")
    assert re.findall(r"(?m)^payout-\w+", listed) == ["payout-ann", "payout-bob"]
    assert re.search(r"workflow payout-ann; keys in doubt: ([\w-]+)", outage)[1] in shown
    assert "retry is stored" in retried and "rollback is stored" in rolled_back
    assert cleared == "list\nNo saga is stuck.\n"
