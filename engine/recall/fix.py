"""`fix` finds earlier failures like a given one, and what cured each."""

import re
from collections import Counter
from typing import NamedTuple

from ...schemas.facts import POSITION_MASK, Harmless, Kind, Role
from ...schemas.patterns import regex
from ...schemas.text import excerpt
from ..model.attempts import (
    Attempt,
    attempt_at,
    error_line,
    is_noise,
    log_end,
    noise_of,
    output_at,
    turn_end,
    turn_text,
)
from ..model.cures import Cure, changes_between, cure_of
from ..model.episodes import Episode, Episodes
from ..model.error_lines import key_lines
from ..model.failures import fault_of, jobs_of
from ..model.filters import Results, Subset, Tally
from ..search.searched import searched_text
from ..store import events
from ..store.snapshot import Snapshot
from .alike import Clues, Failure

_STEPS_TRIED, _ANSWER_CHARACTERS = 6, 300
# Of the most alike failures, so many are followed in their own log, and so many of the open ones beyond it.
_FOLLOWED, _FOLLOWED_FURTHER = 80, 10
_CONFIDENCES = ("low", "medium", "high")
_MEANT_TO_FAIL = regex(r"fail\w*,? (?:\w+ ){0,3}as (?:expected|intended)|expected failure|符合预期", re.IGNORECASE)


class Case(NamedTuple):
    """A case is one check of one session that failed with such an error, and how that ended."""

    # The last time before the cure, or the last of all.
    failure: Attempt
    error_line: str | None
    # How often it failed so in this session.
    times: int
    # The cure's steps. Without a cure, what was tried in that turn.
    steps: list[Attempt]
    omitted_steps: int
    passed: Attempt | None
    # The start of the answer that ended the turn of the last step.
    answer: str | None
    cure: Cure | None
    # How many cases were cured the same way, this one included.
    same_cures: int = 1


class _Followed(NamedTuple):
    failure: Failure
    episode: Episode
    line: str | None
    cure: Cure | None = None


def fix(subset: Subset, text: str, limit: int) -> Results[Case]:
    """Return first the cures, the most alike and then the most used first, and then the open cases."""
    snapshot, clues = subset.snapshot, Clues(text)
    clues.without(noise_of(snapshot))
    failures = sorted(clues.failures(subset), reverse=True)
    followed, times = _follow(snapshot, clues, failures[: max(_FOLLOWED, limit)])
    counts = Counter(one.cure.key for one in followed if one.cure)

    def rank(one: _Followed) -> tuple[object, ...]:
        if not one.cure:
            return False, not one.failure.harmless, one.failure
        sureness = _CONFIDENCES.index(one.cure.confidence)
        return True, one.cure.is_shown, one.failure.likeness, sureness > 0, counts[one.cure.key], sureness, one.failure

    distinct: dict[object, _Followed] = {}
    for one in sorted(followed, key=rank, reverse=True):
        distinct.setdefault(one.cure.key if one.cure else one.failure.id, one)
    cases = [
        case_from(snapshot, one.episode, one.line, one.cure, times[one.failure.id])._replace(
            same_cures=counts[one.cure.key] if one.cure else 1
        )
        for one in list(distinct.values())[:limit]
    ]
    tally = Tally.of((1, not one.dated, one.completeness) for one in failures)
    sought = "".join(f"\n  {line.text}" for line in clues.leading)
    searched = "" if cases else f"No earlier failure is like:{sought}\n{searched_text(subset, 'the failed calls')}"
    return Results(cases, len(distinct), tally, searched)


def case_of(snapshot: Snapshot, failure: int) -> Case:
    """Return how one failure ended, which is given as the id of its result."""
    episode, line = Episodes(snapshot).of(failure), error_line(snapshot, failure)
    return case_from(snapshot, episode, line, cure_of(snapshot, episode, line))


def _follow(snapshot: Snapshot, clues: Clues, failures: list[Failure]) -> tuple[list[_Followed], Counter[int]]:
    """Return the last failure of each episode with its cure, and how often each failed."""
    episodes, last, times = Episodes(snapshot), dict[object, _Followed](), Counter[int]()
    is_only_noise = all(line.gist in noise_of(snapshot) for line in clues.leading)
    for failure in sorted(failures, key=lambda one: -one.id):
        if is_only_noise or failure.harmless == Harmless.NOISE:
            episode, key = Episode(failure.id, None), None
            failure = failure._replace(likeness=int(failure.harmless == Harmless.NOISE), harmless=Harmless.NOISE)
            if key in last and last[key].failure > failure:
                continue
            last.pop(key, None)
        else:
            episode = episodes.of(failure.id, clues.gists_in(failure.gists), elsewhere=False)
            check = episodes.check_of(episode.failed) if episode.failed else failure.id
            key = episode.ending.run.id if episode.ending else (log_end(failure.id), check)
        times[last.setdefault(key, _Followed(failure, episode, None)).failure.id] += 1
    followed, further = [], 0
    for failure, episode, *_ in sorted(last.values(), key=lambda one: one.failure, reverse=True):
        if episode.failed and not episode.passed and (further := further + 1) <= _FOLLOWED_FURTHER:
            episode = episodes.of(failure.id, clues.gists_in(failure.gists))
        line = _line_like(snapshot, clues, failure.id)
        followed.append(_Followed(failure, episode, line, cure_of(snapshot, episode, line)))
    return followed, times


def case_from(snapshot: Snapshot, episode: Episode, line: str | None, cure: Cure | None, times: int = 1) -> Case:
    """Describe an episode. `line` is the error that is asked about."""
    failure = episode.failure
    nearby = episode.ending.run.id if episode.ending and not episode.is_elsewhere else None
    between = changes_between(snapshot, failure, nearby or turn_end(snapshot, failure) + 1)
    if cure:
        steps = cure.steps
    else:
        tried = [use for use, command in between if command is None or any(job.is_work for job in jobs_of(command))]
        steps = [attempt_at(snapshot, use) for use in tried[:_STEPS_TRIED]]
    shown = {(step.session.id, step.position) for step in steps}
    attempt = attempt_at(snapshot, failure)._replace(outcome="failed", result=failure & POSITION_MASK)
    answer = turn_text(snapshot, nearby or failure, "final_answer")
    return Case(
        failure=attempt._replace(harmless=attempt.harmless or _why_harmless(snapshot, failure, line)),
        error_line=line,
        times=times,
        steps=steps,
        omitted_steps=sum((attempt.session.id, use & POSITION_MASK) not in shown for use, _ in between),
        passed=episode.passed and attempt_at(snapshot, episode.passed.run.id)._replace(outcome="passed"),
        answer=answer and excerpt(answer, _ANSWER_CHARACTERS),
        cure=cure,
    )


def _why_harmless(snapshot: Snapshot, failure: int, line: str | None) -> str | None:
    """Tell what only other events show: that passing runs print this line too, or that the test was meant to fail."""
    if any(is_noise(snapshot, one.gist) for one in key_lines([line or ""])):
        return Harmless.names[Harmless.NOISE]
    gists = snapshot.value("SELECT gists FROM failures WHERE id = ?", (failure,))
    if fault_of(line, gists) != "test":
        return None
    answers = f"e.id BETWEEN ?1 AND ?1 + 6 AND e.kind = {Kind.VISIBLE_MESSAGE} AND e.role = {Role.ASSISTANT}"
    for event in events.select_events(snapshot, f"{answers} ORDER BY e.id LIMIT 1", (failure,)):
        if _MEANT_TO_FAIL.search(events.content_of(snapshot, event).head(_ANSWER_CHARACTERS)[0]):
            return Harmless.names[Harmless.INTENDED]
    return None


def _line_like(snapshot: Snapshot, clues: Clues, failure: int) -> str | None:
    """Return the line that made a failure alike, or else its most telling one."""
    first = error_line(snapshot, failure)
    alike = not clues.line_among(key_lines([first or ""])) and clues.line_among(output_at(snapshot, failure).lines)
    return alike.text if alike else first
