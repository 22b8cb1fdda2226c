"""One JSON object: the heading's keys, and `messages` with one message to a line."""

from collections.abc import Iterator

import msgspec

from ...schemas.facts import Place
from .document import Document


def as_json(document: Document) -> Iterator[str]:
    yield '{"format":"backlore-export@v1",' + _encoded(document.heading())[1:-1] + ',"messages":['
    for n, part in enumerate(document.parts(in_log_order=True)):
        message = {
            "position": part.position,
            "at": part.at,
            "in": Place.names[part.place],
            "tool": part.tool,
            "call": part.call,
            "exitCode": part.exit_code,
            "label": part.label,
            "flags": part.flags,
            "diff": part.diff,
        }
        yield ("," if n else "") + "\n" + _encoded(message)[:-1] + ',"text":"'
        yield from (_encoded(piece)[1:-1] for piece in part.pieces())
        yield '"}'
    yield "\n]}\n"


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()
