"""A word that must be in no file of the store once its session is erased."""

import zstandard

CANARY = "zqxcanaryplumbago"


def files_with_canary(lore):
    """Terms are prefix-compressed, so a suffix is sought. Archive blocks are looked into, free pages included."""
    suffix, found = CANARY[6:].encode(), []
    for file in filter(lambda path: path.is_file(), lore.state.rglob("*")):
        data = file.read_bytes()
        frames = [b"\x28\xb5\x2f\xfd" + rest[: 1 << 16] for rest in data.split(b"\x28\xb5\x2f\xfd")[1:]]
        if suffix in data or any(suffix in decompressed(frame) for frame in frames):
            found.append(file.name)
    return found


def decompressed(frame):
    try:
        return zstandard.ZstdDecompressor().decompressobj().decompress(frame)
    except zstandard.ZstdError:
        return b""
