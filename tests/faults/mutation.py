"""Seeded damage to one JSON text."""

import json

ODD_VALUES = [
    None,
    True,
    False,
    0,
    -1,
    1.5,
    1e300,
    1 << 70,
    [],
    [[]],
    [None],
    [{}],
    {},
    {"type": []},
    "",
    "\0",
    "\ud800",
]
DEEP = "[" * 200 + "]" * 200


def places_in(value):
    for key in list(value) if type(value) is dict else range(len(value)) if type(value) is list else ():
        yield value, key
        yield from places_in(value[key])


def damaged(data, rng, odd_values=ODD_VALUES):
    """Every result is one line."""
    kind, at = rng.random(), rng.randrange(len(data))
    try:
        record = json.loads(data)
    except ValueError:
        kind = 0
    if kind < 0.1:
        return data[:at].replace(b"\n", b" ")
    if kind < 0.2:
        return (data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]).replace(b"\n", b" ")
    for _ in range(rng.randint(1, 3)):
        if places := list(places_in(record)):
            # Fields near the top decide most, and are few.
            holder, key = rng.choice(places[: rng.choice([12, 40, len(places)])])
            if rng.random() < 0.25:
                del holder[key]
            else:
                holder[key] = json.loads(json.dumps(rng.choice([*odd_values, f"text {rng.random()}", "<deep>"])))
    return json.dumps(record).replace('"<deep>"', DEEP).encode()
