"""This module registers Backlore in agents' own files, and takes it out again. The rest of each file is kept."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from ..schemas.errors import ConfigError
from ..schemas.places import replacing
from ..workers.providers.setup import Block, Entry, Folder, Installation, Leftover

_COPY_SUFFIX = ".before-backlore"
_BEGIN, _END = "# backlore: begin (`backlore setup --remove` takes this out)\n", "# backlore: end\n"
_BLOCK = re.compile(r"^# backlore: begin.*?^# backlore: end\n?", re.DOTALL | re.MULTILINE)
_NO_FILE = "There was no such file before `backlore setup --apply`.\n"
_BLANK = ("", "{}", "[]")
_Part = Entry | Block | Leftover


class Change(NamedTuple):
    """A change gives a file's text before and after. None means that the file does not exist."""

    path: Path
    before: str | None
    after: str | None
    # The file is the agent's, and not Backlore's own.
    is_shared: bool

    @property
    def copy(self) -> Path:
        return _copy_of(self.path)


def changes(installation: Installation, *, remove: bool) -> Iterator[Change]:
    """Yield what must change. Nothing is written, so an agent whose file cannot be read is left as it is."""
    by_file, is_set_up = defaultdict[str, list[_Part]](list), False
    for part in installation.parts:
        if not isinstance(part, Folder):
            by_file[part.file].append(part)
            continue
        for name, text in part.files.items():
            before = _read(path := Path(part.path, name))
            is_set_up |= before is not None
            if before != (after := None if remove else text):
                yield Change(path, before, after, is_shared=False)
    for file, parts in by_file.items():
        before = _read(path := Path(file))
        after = _without(path, before, parts, is_set_up=is_set_up) if remove else _edited(path, before or "", parts)
        if before != after:
            yield Change(path, before, after, is_shared=True)


def carry_out(change: Change, *, remove: bool) -> None:
    """Write a change. An agent's file is copied first, and keeps its permissions and any link that leads to it."""
    path = change.path.resolve()
    if change.is_shared and not remove and not change.copy.exists():
        change.copy.parent.mkdir(parents=True, exist_ok=True)
        if change.before is None:
            change.copy.write_text(_NO_FILE)
        else:
            shutil.copy2(path, change.copy)
    if change.after is None:
        path.unlink()
    else:
        mode = path.stat().st_mode if path.exists() else None
        with replacing(path) as file:
            file.write(change.after.encode())
        if mode is not None:
            path.chmod(mode)
    if remove and change.is_shared:
        change.copy.unlink(missing_ok=True)


def remove_empty_folders(installation: Installation, agent_folder: str) -> None:
    for part in installation.parts:
        for name in part.files if isinstance(part, Folder) else ():
            for folder in Path(part.path, name).parents if isinstance(part, Folder) else ():
                if Path(agent_folder) in folder.parents:
                    with suppress(OSError):
                        os.rmdir(folder)


def _copy_of(path: Path) -> Path:
    return path.with_name(path.name + _COPY_SUFFIX)


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text, so its agent was left alone.", "Save it as UTF-8.") from None


def _without(path: Path, text: str | None, parts: list[_Part], *, is_set_up: bool) -> str | None:
    """Return a file without Backlore. If nothing else has changed in it since, that is its copy to the byte."""
    if text is None or "backlore" not in text or (left := _edited(path, text, parts, remove=True)) == text:
        return text
    if (original := _read(_copy_of(path))) is None:
        return left if is_set_up else text
    if original == _NO_FILE:
        return None if left.strip() in _BLANK else left
    cleaned = _edited(path, original, parts, remove=True)
    is_text = isinstance(parts[0], Block)
    is_same = (
        left.strip() == cleaned.strip() if is_text else _pruned(_parsed(path, left)) == _pruned(_parsed(path, cleaned))
    )
    has_same_comments = re.findall(r"#.*?(?=\r?$)", left, re.MULTILINE) == re.findall(
        r"#.*?(?=\r?$)", cleaned, re.MULTILINE
    )
    if is_same and has_same_comments:
        return original
    by_hand = [] if is_text else list(_entries_in(_parsed(path, original), parts))
    return _edited(path, left, by_hand) if by_hand else left


def _entries_in(document: Any, parts: list[_Part]) -> Iterator[_Part]:
    """Yield the entries that the user had made by hand, with the user's values."""
    for part in parts:
        if isinstance(part, Entry):
            with suppress(KeyError, TypeError):
                value = reduce(getitem, part.keys, document)
                if not part.is_in_list or part.value in value:
                    yield part if part.is_in_list else part._replace(value=value)


def _edited(path: Path, text: str, parts: list[_Part], *, remove: bool = False) -> str:
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    plain = text.removeprefix(mark).replace("\r\n", "\n")
    if isinstance(block := parts[0], Block):
        wanted = "" if remove else f"{_BEGIN}{block.text}{_END}"
        edited, count = _BLOCK.subn(lambda _: wanted, plain)
        if not count and wanted:
            # A file that holds an empty list in brackets could take no further items.
            edited = re.sub(r"(?m)^\[\]\s*\Z", "", edited)
            edited += "\n" * bool(edited and not edited.endswith("\n")) + wanted
        elif count and not re.search(r"(?m)^\s*[^#\s]", edited):
            edited += "[]\n"
    else:
        document = _parsed(path, plain)
        for part in parts:
            assert not isinstance(part, Block)
            _edit_entry(path, document, part, remove=remove)
        edited = plain if document == _parsed(path, plain) else _written(path, document, plain)
    return text if edited == plain else mark + (edited.replace("\n", "\r\n") if "\r\n" in text else edited)


def _parsed(path: Path, text: str) -> Any:
    text = text.removeprefix("\ufeff")
    try:
        return tomlkit.parse(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
    except ValueError as error:
        next_step = "If it has comments, follow the steps that `backlore setup` prints by hand. Else mend it."
        raise ConfigError(f"{path} cannot be read ({error}), so its agent was left alone.", next_step) from None


def _written(path: Path, document: Any, before: str) -> str:
    if path.suffix == ".toml":
        return tomlkit.dumps(document).rstrip("\n") + "\n"
    indent = re.search(r'^[ \t]+(?=")', before, re.MULTILINE)
    return json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"


def _edit_entry(path: Path, document: Any, part: Entry | Leftover, *, remove: bool) -> None:
    if isinstance(part, Leftover) and not remove:
        return
    tables, (*above, last) = [document], part.keys
    for key in above:
        _require(path, tables[-1], MutableMapping, part)
        if key not in tables[-1]:
            if remove:
                return
            tables[-1][key] = tomlkit.table(is_super_table=True) if path.suffix == ".toml" else {}
        tables.append(tables[-1][key])
    table = _require(path, tables[-1], MutableMapping, part)
    if isinstance(part, Leftover):
        own = [key for key in table.get(last, ()) if key.startswith("backlore@")]
        for key in own:
            del table[last][key]
        is_gone = bool(own) and not table.get(last)
    elif part.is_in_list:
        items = _require(path, table.get(last, []), list, part)
        others = [item for item in items if not _is_own(item, part.value)]
        is_gone = remove and len(others) < len(items) and not others
        if len(others) < len(items) if remove else part.value not in items:
            table[last] = others if remove else [*others, part.value]
    else:
        is_gone = remove and last in table
        if not remove and table.get(last) != (value := _with_user_keys(part.value, table.get(last))):
            table[last] = value
    for holder, key in reversed(list(zip(tables, part.keys, strict=True))) if is_gone else ():
        if key == last or not holder.get(key):
            holder.pop(key, None)


def _with_user_keys(value: Any, present: Any) -> Any:
    """Keep what the user added to an entry, such as a timeout, but no variable that may lead to another store."""
    if not isinstance(value, dict) or not isinstance(present, MutableMapping):
        return value
    return {key: kept for key, kept in present.items() if key not in ("env", "environment")} | value


def _is_own(item: Any, value: Any) -> bool:
    return item == value if isinstance(value, str) else '"name": "backlore"' in json.dumps(item)


def _require(path: Path, value: Any, shape: type, part: Entry | Leftover) -> Any:
    if not isinstance(value, shape):
        raise ConfigError(
            f"{path} has no room for {'.'.join(part.keys)}, so its agent was left alone.", "Mend that key."
        )
    return value


def _pruned(value: Any) -> Any:
    """Drop empty tables and lists, which say nothing."""
    if not isinstance(value, MutableMapping):
        return value
    return {key: kept for key, inner in value.items() if (kept := _pruned(inner)) not in ({}, [])}
