"""How much the seeded fault tests do. `make torture` sets BACKLORE_TORTURE=1, and BACKLORE_SEED picks other faults."""

import os

TORTURE = os.environ.get("BACKLORE_TORTURE") == "1"
SEED = int(os.environ.get("BACKLORE_SEED", "0"))


def rounds(quick, long=20):
    """A seed for each round."""
    return range(SEED * 1000, SEED * 1000 + (long if TORTURE else quick))
