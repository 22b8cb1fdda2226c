"""A worker's job: one session's sources become one staging file. A worker never writes to the store."""

import os
from pathlib import Path

from ..engine.store import layout
from ..engine.store.archive import Archive
from ..engine.store.checkpoints import Checkpoints
from ..schemas.config import Config
from ..schemas.exclusions import Rules
from ..schemas.places import Places
from ..schemas.sources import LOG_ROLES, Job
from ..schemas.staging import Captured, write_frame
from .blocks import StagedBytes
from .capture import Capture
from .derive import Derivation
from .providers import PROVIDERS
from .staged import Staged


class Stager:
    def __init__(self, places: Places, config: Config, index: Path) -> None:
        self._places, self._config = places, config
        self._archive, self._checkpoints = Archive(places.archive), Checkpoints(index)
        self._secret = layout.read_secret(places)
        self._rules = Rules(config.exclude)

    def stage(self, job: Job) -> Staged:
        provider, path = PROVIDERS[job.provider], self._places.staging / f"{job.session}.staged"
        serial = self._archive.serial(job.session)
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+b") as staging:
                held = StagedBytes(self._archive, job.session, staging, known=serial > 0)
                capture = Capture(provider, held, self._archive.versions(job.session), self._config.max_session_bytes)
                capture.run(job)
                if not capture.versions:
                    path.unlink()
                    return Staged(job.session, None)
                changed = capture.changed
                serial += bool(changed)
                write_frame(staging, Captured(job.session, job.provider, job.native_id, serial, changed))
                facts_at = staging.tell()
                derivation = Derivation(job, provider, held, capture.versions, self._secret)
                end = derivation.run(serial, self._checkpoints, staging)
                # A session that is only in the archive is erased only when the user insists.
                has_log = any(source.role in LOG_ROLES for source in job.sources)
                if has_log and (project := self._rules.project(end.facts.cwd)):
                    path.unlink()
                    return Staged(job.session, None, excluded_project=project)
                return Staged(
                    job.session, str(path), facts_at, staging.tell(), end.size,
                    derivation.counters, capture.warnings, derivation.drift,
                )  # fmt: skip
        except BaseException:
            path.unlink(missing_ok=True)
            raise
