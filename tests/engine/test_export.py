import json
import random
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from backlore.engine.export.formats import FORMATS
from backlore.engine.library import Library
from backlore.schemas.secrets import MASK, masked

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zx81" * 9
SECRETS = [
    ("key sk-ant-api03-{} works", BODY),
    ("https://x/?t=ghp_{}", BODY),
    ("id AKIA{}", "Q7" * 8),
    ("jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", BODY),
    ("-----BEGIN OPENSSH PRIVATE" + " KEY-----\n{}\n-----END", f"{BODY}\n{BODY}=="),
    ("postgres://app:{}@db/shop", "p@ss-word"),
    ("redis://:{}@cache", "hunter2"),
    ('curl -H "Authorization: Basic {}"', "ZGV2OnB3ZA=="),
    ("curl -s -u admin:{} localhost", "hunter2"),
    ("mysql -u root -p{} shop", "hunter2"),
    ("login --password {}", "hunter2"),
    ("export DB_PASSWORD={}", "correcthorse"),
    ("aws_secret_access_key = {}", "wJalr/K7MDENG+bPxRfi"),
    ('{{"apiKey": "{}"}}', "two words"),
    ('{{\\"client_secret\\":\\"{}\\"}}', "abcd1234"),
    ("  password: {}", "correcthorse"),
    ("my password is {}", "hunter2!"),
    ("数据库密码：{}，别外传", "hunter2"),
    ("/login?key=colour&token={}", "abcd1234"),
    ("İİ STRIPE_KEY={}", "abcd1234"),
    ("密钥ghp_{}", BODY),
    ("token = wrap(ghp_{})", BODY),
]
HARMLESS = [
    "token = next_token(stream)",
    "def login(password: str, token: Optional[str] = None)",
    "self.password = password",
    "secret = settings.secret",
    'API_KEY="${API_KEY}" TOKEN=$TOKEN',
    "max_tokens: 4096",
    "getpass('Password: ', stream=None)",
    'sorted(rows, key=length) {"key": "colour"}',
    "if token == other:",
    "the password is wrong",
    "task-scheduler-configuration-file",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "http://localhost:8080/users/@me",
]
HOSTILE = [
    "<script>alert(1)</script>",
    "</pre></details><img src=x onerror=alert(1)>",
    "![pixel](https://example.invalid/pixel.png)",
    "[click](javascript:alert(1))",
    "```\nan open fence",
    "`````\n<b>after a fence</b>",
    "a\r\r<i>after a return</i>",
    "| a | b |\n|-|-|\n| `x | <img src=x> ` |",
    "[ref]: https://example.invalid/pixel.png",
    "![ref]",
    "\x1b]0;title\x07\x1b[31m",
]


def tags_in(html):
    found = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(html)
    return found


@pytest.mark.parametrize(("around", "secret"), SECRETS)
def test_likely_secrets_are_masked(around, secret):
    text = "".join(masked([around.format(secret)]))
    assert MASK in text
    assert secret[:4] not in text
    assert secret[-4:] not in text


@pytest.mark.parametrize("text", HARMLESS)
def test_code_that_only_names_a_secret_is_kept(text):
    assert "".join(masked([text])) == text


def test_masking_does_not_depend_on_where_a_stream_is_cut():
    rng = random.Random(6)
    text = "\n;".join(rng.choice([around.format(secret) for around, secret in SECRETS]) for _ in range(6000))
    cuts = [0, *sorted(rng.sample(range(len(text)), 200)), len(text)]
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    assert "".join(masked(pieces)) == "".join(masked([text]))


@pytest.mark.parametrize("format_", FORMATS)
def test_options_leave_out_output_and_keep_secrets(lore, format_):
    key = f"ghp_{BODY}"
    log = lore.codex().prompt(f"{'x' * 65} {key}").call(f"deploy {key}", f"theoutput \x1b[32m{key}", 2)
    log.edit("app.py", "old", f"KEY = '{key}'").answer(f"Used {key}")
    lore.sync()
    text = lore.run("export", log.id, "--format", format_).stdout
    assert "theoutput" in text
    assert "ghp_" not in text
    text = lore.run("export", log.id, "--format", format_, "--no-tool-output", "--no-mask").stdout
    assert "theoutput" not in text
    assert f"deploy {key}" in text
    assert "Failed with exit code 2" in text


def test_hostile_text_stays_text(lore):
    log = lore.claude(cwd="/work/<img src=x>")
    for text in HOSTILE:
        log.prompt(text).tool(text, {"command": text}, text).answer(text)
    log.call("long", "\n<img src=x>\r<img src=x>" * 9000).prompt("the last prompt").answer("**bold** and `Vec<T>`")
    lore.sync()
    markdown, html = (lore.run("export", log.id, "--format", name).stdout for name in ("md", "html"))
    viewer = MarkdownIt("commonmark").enable("table")
    viewer.validateLink = lambda url: True
    for page in (viewer.render(markdown), html):
        assert not tags_in(page) & {"script", "img", "i", "link"}
        assert 'href="javascript' not in page
        assert "&lt;script&gt;alert(1)" in page
        assert "<strong>bold</strong> and <code>Vec&lt;T&gt;</code>" in page
        assert "\x1b" not in page
    assert viewer.render(markdown).count("<h2>You") == len(HOSTILE) + 1


def test_long_text_is_exported_whole_into_a_file_named_for_its_format(lore, tmp_path):
    output = "".join(f'line {n} "数据"\n' for n in range(120_000))
    log = lore.claude().prompt("dump it").call("cat big", output)
    for n in range(600):
        log.answer(f"answer {n}")
    lore.sync()
    lore.run("export", log.id, "-o", tmp_path / "session.JSON")
    messages = json.loads((tmp_path / "session.JSON").read_bytes())["messages"]
    assert [message["text"] for message in messages[2:]] == [output, *(f"answer {n}" for n in range(600))]
    assert "folder" in lore.run("export", log.id, "-o", tmp_path, status=1).stderr
    assert "markdown, json, html" in lore.run("export", log.id, "--format", "pdf", status=1).stderr


def test_an_export_replaces_no_file_of_the_store_or_of_an_agent(lore, tmp_path):
    log = lore.claude().prompt("hello")
    lore.sync()
    (link := tmp_path / "link.md").symlink_to(log.path)
    for target in (lore.places.archive, lore.places.hub / "index.json", log.path, link):
        before = target.read_bytes()
        assert "belongs to Backlore or to an agent" in lore.run("export", log.id, "--out", target, status=1).stderr
        assert target.read_bytes() == before


def test_every_sample_exports(samples):
    with Library(samples.places) as library:
        for session in library.sessions(subagents=True):
            texts = {name: "".join(library.export(session, name)) for name in FORMATS}
            document = json.loads(texts["json"])
            assert document["session"] == session.name
            assert document["messages"]
            assert texts["html"].endswith("</html>\n")
    assert "\n+    return sum(prices) - discount\n```" in samples.run("export", "01a2ae3f-2e").stdout


@pytest.mark.parametrize(
    "text",
    [
        '{"auths": {"r.example.org": {"auth": "SECRETdXNlcjpwYXNz"}}}',
        "https://a.example.org/c?sv=1&sig=SECRET%2Babcdef123",
        'DB_PASSWORD="SECRETxyz"\nnext',
        "docker login -u bob -p SECRET r.example.org",
        "sshpass -p SECRET ssh host",
        "aws configure set aws_secret_access_key SECRET/12345",
        "npm config set //r.example.org/:_authToken SECRET-12345",
        "default login bob password SECRET",
        "redis-cli -h db -a SECRET ping",
        "machine example.org\n  login dev\n  password SECRET",
        "https://0123456789abcdef0123456789abcdef@o1.ingest.example.org/42",
    ],
)
def test_secrets_of_other_tools_are_masked(text):
    shown = "".join(masked([text]))
    assert MASK in shown and "SECRET" not in shown and "0123456789" not in shown
