"""A worker's job turns one session's sources into one staging file. A worker never writes to the store.

The bytes come first. Whatever then goes wrong with their facts, they are handed to the committer.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..engine.store import layout
from ..engine.store.archive import Archive
from ..engine.store.checkpoints import Checkpoints
from ..engine.store.database import storage_errors
from ..schemas.agents import session_name
from ..schemas.config import Config
from ..schemas.errors import ArchiveDamaged, StoreDamaged, Unpackable
from ..schemas.exclusions import Rules
from ..schemas.places import Places
from ..schemas.sources import LOG_ROLES, Job, Trouble
from ..schemas.staging import Captured, End, write_frame
from .blocks import StagedBytes
from .capture import Capture
from .derive import Derivation
from .providers import PROVIDERS
from .staged import Staged, trouble_of


class Stager:
    def __init__(self, places: Places, config: Config, index: Path | None) -> None:
        """Open the store for reading. Without an index, every job must be one that only archives."""
        self._places, self._config, self._rules = places, config, Rules(config.exclude)
        self._archive, self._checkpoints = Archive(places.archive), index and Checkpoints(index)
        self._secret = layout.read_secret(places) if index else b""

    def stage(self, job: Job) -> Staged:
        """Run a job, and describe the staging file that it leaves."""
        path, staged = self._places.staging / f"{job.session}.staged", Staged(job.session, None)
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+b") as staging:
                if self._fill(staged, job, staging):
                    staged.path, staged.size = str(path), staging.tell()
        finally:
            if not staged.path:
                path.unlink(missing_ok=True)
        return staged

    def _fill(self, staged: Staged, job: Job, staging: BinaryIO) -> bool:
        """Write the staging file, and say in `staged` what it holds. Return whether it is to be committed."""
        serial = self._archive.serial(job.session)
        held, capture = self._capture(job, staging, known=serial > 0)
        is_new, repository = not serial, None
        changed, staged.trouble, staged.warnings = capture.changed, capture.trouble, capture.warnings
        if not capture.versions or (job.imported and not changed):
            return False
        staged.has_news, serial = bool(changed), serial + bool(changed)
        write_frame(staging, Captured(job.session, job.provider, job.native_id, serial, changed))
        facts_at = staging.tell()
        derivation = Derivation(job, PROVIDERS[job.provider], held, capture.versions, self._secret)
        end = job.trouble or self._derive(derivation, serial, staging)
        if isinstance(end, Trouble):
            staged.trouble, folder = end, self._rules.names_projects and derivation.folder_from_head(staging)
            _cut_back(staging, facts_at)
        else:
            staged.facts_at, staged.canonical_bytes, folder = facts_at, end.size, end.facts.cwd
            staged.counters, staged.drift, repository = derivation.counters, derivation.drift, end.facts.repository
            staged.notices = _change_notices(end) if capture.has_replaced else []
        # A session that is only in the archive is erased only when the user insists.
        if job.imported or any(source.role in LOG_ROLES for source in job.sources):
            staged.excluded_project = self._rules.project(folder or None)
            if is_new and folder and not staged.excluded_project:
                staged.excluded_project = self._rules.repository(folder, repository)
        return not staged.excluded_project

    def _capture(self, job: Job, staging: BinaryIO, *, known: bool) -> tuple[StagedBytes, Capture]:
        while True:
            held = StagedBytes(self._archive, job.session, staging, known=known)
            capture = Capture(job, PROVIDERS[job.provider], held, self._archive.trusted_versions(job.session))
            with suppress(Unpackable):
                capture.run()
                return held, capture
            _cut_back(staging, 0)

    def _derive(self, derivation: Derivation, serial: int, staging: BinaryIO) -> End | Trouble:
        """Stage the facts, or return why that failed.

        If going on from the checkpoint fails, that may be damaged, so the session is read from its start.
        """
        facts_at, trouble = staging.tell(), None
        for checkpoints in (self._checkpoints, None):
            try:
                with storage_errors():
                    derivation.require_within(self._config.max_session_bytes)
                    return derivation.run(serial, checkpoints or None, staging)
            except (ArchiveDamaged, StoreDamaged):
                raise
            except Exception as error:
                trouble = trouble_of(error)
                _cut_back(staging, facts_at)
        assert trouble
        return trouble


def _cut_back(staging: BinaryIO, size: int) -> None:
    staging.seek(size)
    staging.truncate()


def _change_notices(end: End) -> list[str]:
    """Return what users are told of a log that was cut or edited."""
    name, texts = session_name(end.provider, end.native_id), []
    if end.is_cut:
        texts.append(
            f"The log of {name} was cut or written anew. The store keeps its earlier lines, and searches them."
        )
    if end.edited_versions:
        texts.append(
            f"The log of {name} was edited. The earlier text has left search, but the archive still has it; "
            f"`backlore erase {name}` erases it."
        )
    return texts
