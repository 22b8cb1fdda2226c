"""What `backlore setup` writes for DeepSeek Harness, and what the panel's relay needs of the server."""

import json
import re
import subprocess
import sys
from urllib.parse import urljoin

import pytest
from harness import COMMAND, ROOT

OWN = "# Mine.\n- id: hmr\n  disabled: !!js process.platform === 'win32'\n"
TEMPLATE = "# Your patch layer.\n[]\n"


@pytest.fixture
def patch(lore):
    (lore.home / ".dsh/profiles").mkdir(parents=True)
    return lore.home / ".dsh/cordis.patch.yml"


def tree(home):
    return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}


def test_the_server_the_skill_and_the_plugin_are_registered_once(lore, patch):
    patch.write_text(OWN)
    lore.run("setup", "--apply", "dsh", env={})
    text, applied = patch.read_text(), tree(lore.home)
    assert text.startswith(OWN)
    assert re.findall(r'name: "(.+)"', text) == ["@deepseek-ai/dsh-mcp-client", "backlore-dsh"]
    assert text.count(f"command: {json.dumps(COMMAND)}") == 2
    assert text.count(f"env: {json.dumps({'BACKLORE_HOME': str(lore.state)})}") == 2
    plugin = patch.parent / "node_modules/backlore-dsh"
    manifest = json.loads((plugin / "package.json").read_text())
    assert all((plugin / name).is_file() for name in manifest["exports"].values())
    assert f'id: "{manifest["name"]}"' in (plugin / "client.js").read_text()
    assert (patch.parent / "skills/backlore/SKILL.md").read_text() == lore.run("setup", "--skill").stdout
    assert "already registered" in lore.run("setup", "--apply", "dsh", env={}).stdout
    assert tree(lore.home) == applied
    assert "dsh starts Backlore" in lore.run("doctor", status=None, env={}).stdout


@pytest.mark.parametrize("text", [None, OWN, OWN.rstrip(), "\ufeff---\r\n" + OWN.replace("\n", "\r\n"), TEMPLATE, "[]"])
def test_removing_leaves_every_byte_as_it_was(lore, patch, text):
    if text is not None:
        patch.write_bytes(text.encode())
    before = tree(lore.home)
    lore.run("setup", "--apply", "dsh")
    assert "- insert:" in patch.read_text() and "[]" not in patch.read_text()
    lore.run("setup", "--remove", "dsh")
    assert tree(lore.home) == before


def test_a_file_that_keeps_only_comments_stays_a_list(lore, patch):
    """DSH does not start with a patch file that holds no list."""
    lore.run("setup", "--apply", "dsh")
    patch.write_text("# Mine.\n" + patch.read_text())
    lore.run("setup", "--remove", "dsh")
    assert patch.read_text() == "# Mine.\n[]\n"


def test_a_file_that_setup_made_and_updated_is_removed(lore, patch):
    lore.run("setup", "--apply", "dsh", env={"XDG_DATA_HOME": "/elsewhere"})
    lore.run("setup", "--apply", "dsh")
    lore.run("setup", "--remove", "dsh")
    assert [path.name for path in patch.parent.iterdir()] == ["profiles"]


@pytest.mark.parametrize("text", ["[{id: hmr}]\n", "  - id: hmr\n", "[]\n# Nothing yet.\n", "- id: hmr\n...\n", "a: 1"])
def test_a_file_that_an_item_would_spoil_is_left_alone(lore, patch, text):
    patch.write_text(text)
    assert "are left out" in lore.run("setup", "--apply", "dsh").stdout
    assert patch.read_text() == text


def test_dsh_home_is_followed(lore, tmp_path):
    folder = tmp_path / "数据 dsh"
    lore.run("setup", "--apply", "dsh", env={"DSH_HOME": str(folder)})
    assert f'"DSH_HOME": "{folder}"' in (folder / "cordis.patch.yml").read_text("utf-8")
    assert not (lore.home / ".dsh").exists()


def test_the_board_alone_is_no_sign_of_dsh(lore):
    (lore.home / ".dsh/agent-context").mkdir(parents=True)
    lore.run("setup", "--apply", status=None, env={"PATH": ""})
    assert [path.name for path in (lore.home / ".dsh").iterdir()] == ["agent-context"]


def test_the_page_stays_below_a_prefix():
    addresses = re.findall(r'(?:src|href)="([^"]+)"', (ROOT / "ops/web/static/index.html").read_text())
    assert addresses and all(urljoin("/backlore/", address).startswith("/backlore/") for address in addresses)


def test_the_server_ends_with_the_process_that_it_serves(lore):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as parent:
        env = lore.env | {"BACKLORE_SERVE_PARENT": str(parent.pid)}
        with lore.start("serve", "--port", 0, "--no-watch", env=env) as server:
            try:
                assert server.stdout.readline().startswith("Serving on")
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(2)
                parent.kill()
                assert server.wait(30) == 0
            finally:
                server.kill()
