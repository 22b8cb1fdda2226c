"""Text that Codex and Claude Code send in the user's role, although nobody typed it."""

import re

# A prompt can itself start with "<", so only known tags count.
_TAGS = """
    bash-input bash-stderr bash-stdout codex_internal_context command-message command-name developer_instructions
    environment_context ide_opened_file ide_selection local-command-caveat local-command-stderr local-command-stdout
    paseo-system recommended_plugins skill subagent_notification system-reminder system_instructions
    task-notification turn_aborted user-prompt-submit-hook user_action user_instructions user_shell_command
"""
_INJECTED = re.compile(
    rf"\s*(?:<(?:{'|'.join(_TAGS.split())})[\s>]|# AGENTS\.md instructions|\[Request interrupted by user)"
)


def is_injected(text: str) -> bool:
    return _INJECTED.match(text) is not None
