"""Seeded damage to the example requests: each is answered, or refused with a code."""

import json
import random
from collections import Counter

import pytest
from harness import SAMPLES
from mutation import ODD_VALUES, damaged
from seeds import rounds

from backlore.ops.cli.app import run

# Values of the right type get past the decoder, and so try what lies behind it.
NEAR_MISSES = [
    *["0000-01-01T00:00:00.000Z", "9999-12-31T23:59:59.999Z", "2026-02-30T00:00:00.000Z", "f" * 64, "9" * 30, "-0"],
    *["text", "observedAt", "sessionKey", "token.total", "match", "between", "in", "prefix", "sum", "average", "turn"],
    *['"', "'); --", "%_\\", "* NEAR(", "§output", "连", 1, 50, 1 << 63, ["a", "b"], [1, 2]],
]


@pytest.mark.parametrize("seed", rounds(1))
def test_a_damaged_request_is_answered_or_refused(samples, tmp_path, monkeypatch, capsys, seed):
    monkeypatch.setenv("BACKLORE_HOME", str(samples.state))
    rng, file, statuses = random.Random(seed), tmp_path / "request.json", Counter()
    for example in sorted((SAMPLES / "requests").glob("*.json")) * 15:
        action, _, name = example.stem.partition("-")
        file.write_bytes(damaged(example.read_bytes(), rng, rng.choice([ODD_VALUES, NEAR_MISSES])))
        recipe = [f"{name}@1"] * (action == "recipe")
        status = run(["insights", action, *recipe, "--request", str(file), "--format", "json"])
        out, err = capsys.readouterr()
        assert json.loads(out) if status == 0 else err.startswith("backlore: error TS_"), file.read_bytes()
        statuses[status] += 1
    assert statuses.keys() == {0, 1}
