"""This module knows which English and Chinese words say nothing, and how else an English word may be spelt."""

import re
from collections.abc import Iterator, Sequence

import apsw

_ENGLISH = """a about after again all also although am an and any anyone anything are as at be because been before
    being between both but by can could did do does doing done during each either else ever everything for from get
    got had has have having he her here hers him his how i if in instead into is it its just kind many me might more
    most much must my no nor not now of off on once one ones only onto or other otherwise our ours out over own please
    rather really remember said same say saying shall she should so some someone something still such than that the
    their them then there these they thing things this those though through to too under until up upon us very via
    was we were what when where whether which while who whom whose why will with without would you your"""
STOP_WORDS = frozenset(_ENGLISH.split())
_CHINESE = """为什么 怎么回事 怎么样 是不是 有没有 什么时候 怎么 什么 如何 哪个 哪里 哪些 哪次 那个 这个 那次 上次 之前
    以前 当时 我们 你们 他们 一个 一下 时候 可以 还是 或者 但是 因为 所以 已经 帮我 请问 记得 关于"""
CHINESE_STOP_WORDS = "|".join(_CHINESE.split())
# These are parts of words too, as in 目的 or 存在, so they are dropped only where they pair with no neighbour.
CHINESE_PARTICLES = "的了吗呢吧啊是在和与把被给我你他它就都也又过着得地会要能"
_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
    fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    give gave given, go went gone goes going, grow grew grown, hang hung, hear heard, hide hid hidden, hold held,
    index indices, keep kept, know knew known, lead led, leave left, lose lost, make made, mean meant, meet met,
    override overrode overridden, pay paid, people person, rebuild rebuilt, rerun reran, rewrite rewrote rewritten,
    ride rode, run ran, see saw seen, sell sold, send sent, show shown, sing sang sung, sleep slept,
    speak spoke spoken, spend spent, stick stuck, swim swam, take took taken, teach taught, tell told,
    think thought, throw threw thrown, try tries tried trying, understand understood, undo undid undone,
    use uses used using, wear wore worn, win won, write wrote written"""
_FAMILIES = {word: family.split() for family in _IRREGULAR.split(",") for word in family.split()}
# Words that programmers use for one another.
_SYNONYMS = """remove delete drop erase, folder directory dir, fix repair, crash fail broken panic, bug defect,
    config configuration settings, docs documentation, repo repository, db database, env environment,
    auth authentication login, dependency deps, argument parameter param, flag option, slow latency performance,
    hang freeze stuck, replace swap, rename reword, show display, hide hidden, skip ignore exclude, save persist store,
    secret credential password, redact mask scrub, spacing margin padding, modal dialog popup, label caption,
    dropdown select combobox, screen page, image picture photo, worktree checkout clone, experiment trial prototype,
    hosted cloud, release publish deploy, upgrade bump update, serialize marshal encode, duplicate dedupe,
    cleanup tidy refactor, ci pipeline workflow, stop block abort, big large huge, cost price"""
_BRITISH = re.compile(r"(?<=...i)s(?=(?:e|es|ed|ing|ation)$)|(?<=...o)u(?=rs?$)")
_INFLECTIONS = ("", "s", "es", "e", "ed", "ing", "y", "ies", "ied", "ying")
_DERIVATIONS = """ings er ers ly ion ions ation ations ate ates ated ating ator ment ments ive al ally ity able ance
    ence ency encies ent ize izes ized izing ization ful ness"""
_ENDINGS = (*_INFLECTIONS, *_DERIVATIONS.split())
_LONGEST_WORD = 24


def other_forms(db: apsw.Connection, word: str) -> tuple[list[str], list[str]]:
    """Return spellings that may be inflections of a word, and those that may be derived words. Most do not exist."""
    if not (2 <= len(word) <= _LONGEST_WORD and word.isascii() and word.isalpha()):
        return [], []
    family = _FAMILIES.get(word) or [_BRITISH.sub(lambda letter: "z" if letter[0] == "s" else "", word), word]
    [stem] = _stems(db, family[:1])
    bases = {stem, stem.removesuffix("i"), stem + stem[-1], family[0].removesuffix("e")}
    bases |= {family[0].removesuffix(ending) for ending in _INFLECTIONS}
    spelt = sorted({(ending not in _INFLECTIONS, base + ending) for base in bases if base for ending in _ENDINGS})
    stems = _stems(db, [form for _, form in spelt])
    kin = [form for form, other in zip(spelt, stems, strict=True) if other == stem and len(stem) > 2]
    # Porter also cuts "animal" to "anim", whose inflections are other words.
    is_root = any(word == base + ending for base in (stem, stem[:-1], stem + stem[-1]) for ending in _INFLECTIONS)
    regular = [form for is_derived, form in kin if not is_derived and (is_root or form.startswith(family[0][:-1]))]
    inflected = {*family, *(other for form in regular for other in _FAMILIES.get(form, [form]))} - {word} - STOP_WORDS
    return sorted(inflected), sorted({form for _, form in kin} - inflected - {word} - STOP_WORDS)


def synonyms(forms: list[str]) -> list[str]:
    """Return other words for the one that has these forms."""
    groups = (group.split() for group in _SYNONYMS.split(","))
    return [word for group in groups if set(group).intersection(forms) for word in group if word not in forms]


def _stems(db: apsw.Connection, words: Sequence[str]) -> list[str]:
    porter = db.fts5_tokenizer("porter", ["ascii"])
    text = " ".join(words).encode()
    return porter(text, apsw.FTS5_TOKENIZE_QUERY, None, include_offsets=False, include_colocated=False)  # pyright: ignore


def one_edit_away(word: str) -> Iterator[str]:
    """Yield what a word may be a misspelling of: one letter is missing, extra, wrong, or swapped with the next."""
    if not re.fullmatch(rf"[a-z]{{4,{_LONGEST_WORD}}}", word):
        return
    # People seldom miss the first letter.
    yield word[1] + word[0] + word[2:]
    for n in range(1, len(word) + 1):
        head, tail = word[:n], word[n:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in "abcdefghijklmnopqrstuvwxyz":
            yield head + letter + tail
            # A short word has too many such neighbours.
            if len(word) > 4:
                yield head + letter + tail[1:]
