"""What a writer does about a store that is not as it left it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256

import zstandard

from ..engine.store import health, layout
from ..engine.store.archive import Archive
from ..engine.store.database import storage_errors
from ..schemas.errors import ArchiveDamaged, StoreDamaged
from ..schemas.facts import POSITION_BITS
from ..schemas.places import Places
from ..schemas.sources import LOCAL, Version
from ..schemas.sync import STORE_DAMAGED
from ..workers.streams import PlainStream, ZstdStream
from .run import Run


def open_store(places: Places) -> bool:
    """Refuses an archive that this release cannot read, before anything is changed. False if it had to make one."""
    existed = places.archive.exists()
    layout.ensure_archive(places)
    Archive(places.archive).close()
    return existed


@contextmanager
def naming_archive_damage(places: Places, run: Run) -> Iterator[None]:
    """Tells the two files apart. A `StoreDamaged` that comes out of it is the index's."""
    try:
        with storage_errors():
            yield
        if run.failed_with(STORE_DAMAGED):
            raise StoreDamaged("The index is damaged.")
    except StoreDamaged:
        if problem := health.damage(places.archive):
            raise ArchiveDamaged(f"The archive is damaged ({problem}).") from None
        raise


def repair_blocks(places: Places) -> int:
    """Replaces each damaged block of the archive whose bytes a local file still has. Returns how many it replaced."""
    repaired = 0
    with closing(Archive(places.archive, write=True)) as archive:
        for block in health.damaged_blocks(archive):
            versions = archive.versions(block >> POSITION_BITS)
            found = (
                data
                for number, offset, length, digest in archive.places_of(block)
                for copy in versions
                if copy.name == versions[number].name and copy.host == LOCAL and copy.form != "extract"
                if sha256(data := _read(copy, offset, length)).digest() == digest
            )
            if data := next(found, None):
                archive.replace_block(block, zstandard.ZstdCompressor(write_checksum=True).compress(data))
                repaired += 1
    return repaired


def _read(version: Version, offset: int, length: int) -> bytes:
    data, position = b"", 0 if version.form == "zstd" else offset
    with suppress(OSError), open(version.path, "rb") as file:
        for chunk in ZstdStream(file) if version.form == "zstd" else PlainStream(file, offset):
            data += chunk[max(0, offset - position) : offset + length - position]
            position += len(chunk)
            if position >= offset + length:
                break
    return data
