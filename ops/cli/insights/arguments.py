"""This module parses the arguments of an Insights action, and gives each mistake its code."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ....schemas.errors import BackloreError, UsageError
from ....schemas.insights import REQUEST_BYTES, parse_request


class Given(NamedTuple):
    """This tuple holds the arguments that an action was given."""

    action: str
    targets: list[str]
    # A flag's value is "".
    options: dict[str, str]

    def required(self, option: str) -> str:
        if option not in self.options:
            raise UsageError(f"insights {self.action} needs {option}.", code="TS_USAGE_OPTION_DEPENDENCY")
        return self.options[option]

    def output_format(self, *allowed: str) -> str:
        """Return `--format`. It is mandatory where only one is allowed, and otherwise the first is the default."""
        format_ = self.options.get("--format", allowed[0]) if len(allowed) > 1 else self.required("--format")
        if format_ not in allowed:
            raise UsageError(f"--format of insights {self.action} takes {' or '.join(allowed)}.")
        return format_

    def expect_request(self) -> None:
        """Raise unless `--format json` and `--request` are both given."""
        self.output_format("json")
        self.required("--request")

    def expect_targets(self, *names: str) -> list[str]:
        if len(self.targets) < len(names):
            problem = f"insights {self.action} needs {names[len(self.targets)]}."
            raise UsageError(problem, code="TS_USAGE_MISSING_ARGUMENT")
        if len(self.targets) > len(names):
            problem = f"insights {self.action} was given an argument too many."
            raise UsageError(problem, code="TS_USAGE_UNEXPECTED_ARGUMENT")
        return self.targets

    def request(self) -> Any:
        """Read the JSON of `--request`. Call this only once the store is known to be there."""
        source = self.required("--request")
        try:
            if source == "-":
                return parse_request(sys.stdin.buffer.read(REQUEST_BYTES + 1))
            with open(source, "rb") as file:
                return parse_request(file.read(REQUEST_BYTES + 1))
        except OSError as error:
            next_step = "Name a readable file, or - for standard input."
            problem = f"The request file cannot be read: {error.strerror}."
            raise BackloreError(problem, next_step, code="TS_INPUT_READ_FAILED") from None


class Action(NamedTuple):
    # One line of the help for each form.
    usage: tuple[str, ...]
    run: Callable[[Given], None]
    options: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    # What each target is, as an error names it. None if `run` checks them itself.
    targets: tuple[str, ...] | None = ()


def action_help(actions: Mapping[str, Action]) -> str:
    forms = "\n".join(f"  {name} {form}".rstrip() for name, action in actions.items() for form in action.usage)
    return f"\b\nActions:\n{forms}\n\nExample: backlore insights query --request request.json --format json"


def parse(actions: Mapping[str, Action], arguments: list[str]) -> tuple[Action, Given]:
    valued = {option for action in actions.values() for option in action.options}
    flags = {flag for action in actions.values() for flag in action.flags}
    positional, options, rest = [], {}, list(reversed(arguments))
    while rest:
        argument = rest.pop()
        if not argument.startswith("-") or argument == "-":
            positional.append(argument)
            continue
        name, has_value, value = argument.partition("=")
        if name not in valued | flags:
            raise UsageError(f"{name} is not an option of insights.", code="TS_USAGE_UNKNOWN_OPTION")
        if name in options:
            raise UsageError(f"{name} is given twice.", code="TS_USAGE_DUPLICATE_OPTION")
        if name in flags and has_value:
            raise UsageError(f"{name} takes no value.")
        if name in valued and not has_value:
            if not rest or rest[-1].startswith("--"):
                raise UsageError(f"{name} needs a value.", code="TS_USAGE_MISSING_VALUE")
            value = rest.pop()
        options[name] = value
    if not positional:
        raise UsageError(f"insights needs an action: {', '.join(actions)}.", code="TS_USAGE_MISSING_ARGUMENT")
    if not (action := actions.get(positional[0])):
        raise UsageError(f"The action is none of {', '.join(actions)}.")
    if foreign := [name for name in options if name not in action.options + action.flags]:
        problem = f"{foreign[0]} is not an option of insights {positional[0]}."
        raise UsageError(problem, code="TS_USAGE_OPTION_NOT_ALLOWED")
    given = Given(positional[0], positional[1:], options)
    if action.targets is not None:
        given.expect_targets(*action.targets)
    return action, given
