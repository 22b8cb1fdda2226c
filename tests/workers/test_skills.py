"""Each way in which an agent loads a skill, or fails to."""

from harness import leaf

from backlore import Library

CATALOG = """<skills_instructions>
- `r0` = `/opt/skills`
- pdf: Reads PDFs. (file: r0/pdf/SKILL.md)
- hub:review: Reviews. (file: /home/dev/.codex/plugins/cache/hub/1.0/skills/review/SKILL.md)
</skills_instructions>"""


def skills(lore):
    lore.sync()
    with Library.open(lore.state) as library:
        counts = {tool.name: (tool.uses, tool.failed) for tool in library.tools() if tool.kind == "skill"}
        for name, (uses, failed) in counts.items():
            assert len(library.calls(name, kind="skill")) == uses
            assert len(library.calls(name, kind="skill", failed=True)) == failed
        return counts, {name: spent.responses for name, spent in library.cost("skill").rows.items()}


def said(log, role, text):
    return log.item("message", role=role, content=[{"type": "input_text", "text": text}])


def test_a_slash_command_counts_if_it_loads_a_skill_and_a_failed_load_spends_nothing(lore):
    def typed(name):
        return log.prompt(f"<command-message>{name}</command-message>\n<command-name>/{name}</command-name>")

    log, folder = lore.claude(), "Base directory for this skill: /home/dev/.claude"
    typed("plan")
    # An append goes on between the command and its text.
    lore.sync()
    log.prompt(f"{folder}/plugins/cache/market/kit/1.0/skills/plan\n\nPlan.", isMeta=True).answer("Planned.")
    typed("triage").prompt("Triage it.", isMeta=True).tool("Skill", {"skill": "kit:plan"}, "Launching skill")
    log.prompt(f"{folder}/skills/plan\n\nPlan.", isMeta=True).answer("Planned.")
    log.prompt("Commit").tool("Skill", {"skill": "commit"}, "Unknown skill: commit", failed=True).answer("No.")
    assert skills(lore) == ({"kit:plan": (2, 0), "commit": (1, 1)}, {"kit:plan": 2, "none": 3})
    loads = lore.rows("capability-use", "capability.canonicalName", leaf("capability.kind", "eq", "skill"))
    assert loads == ["kit:plan"] * 2
    assert "commit" not in lore.run("recap", "--since", "2020-01-01").stdout


def test_codex_uses_a_skill_by_reading_its_file_from_the_top(lore):
    log = said(lore.codex(), "developer", CATALOG).prompt("Read it")
    log.call("sed -n '1,240p' /opt/skills/pdf/SKILL.md").call("sed -n '241,500p' /opt/skills/pdf/SKILL.md")
    log.answer("Read.").prompt("Use $ship")
    said(log, "user", "<skill>\n<name>ship</name>\nSteps</skill>")
    lore.sync()
    log.call("cat .agents/skills/ship/SKILL.md")
    log.call("cat /home/dev/.codex/plugins/cache/hub/2.0/skills/review/SKILL.md && make", "Error: no rule", 2)
    log.answer("Shipped.").prompt("Write a skill")
    log.call("cat skills/new/SKILL.md").call("git add .agents/skills/ship/SKILL.md")
    log.call("cat /opt/skills/pdf/SKILL.md | grep name").call("cat ~/.agents/skills/lost/SKILL.md", "No such file", 1)
    log.answer("Written.")
    counts = {"pdf": (1, 0), "ship": (1, 0), "hub:review": (1, 0), "lost": (1, 1)}
    assert skills(lore) == (counts, {"pdf": 1, "hub:review": 1, "none": 1})
