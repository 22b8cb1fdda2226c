from .arguments import Action

REPORTS: dict[str, Action] = {}
