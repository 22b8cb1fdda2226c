"""JSON that is taken apart by byte ranges, however its bytes arrive."""

import json
import random

import pytest
from seeds import rounds

from backlore.workers.json_ranges import JsonRange


def value_of(rng, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice([None, 1.5, "".join(rng.choices('a"\\[]{},: é\n', k=rng.randrange(6)))])
    values = [value_of(rng, depth - 1) for _ in range(rng.randrange(4))]
    return values if rng.random() < 0.5 else {f'{n}":,': value for n, value in enumerate(values)}


@pytest.mark.parametrize("seed", rounds(1))
def test_whole_and_torn_values_have_their_members_in_chunks_of_any_size(seed):
    rng = random.Random(seed)
    for _ in range(300):
        values, size = [value_of(rng, 7) for _ in range(4)], rng.choice([1, 2, 7, 50, 5000])
        data = json.dumps(dict(enumerate(values)), indent=rng.choice([None, 1])).encode()

        def read(start, end, data=data, size=size):
            return (data[at : min(at + size, end)] for at in range(start, end, size))

        for end in (len(data), len(data) - 1):
            members = {key: member.parsed() for key, member in JsonRange(read, 0, end).members()}
            assert members == {str(n): value for n, value in enumerate(values)}
