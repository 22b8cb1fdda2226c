"""`backlore doctor`."""

import typer

from ...schemas.places import Places
from . import options
from .terminal import counted, paint, print_json

app = typer.Typer()
_AREAS = {
    "agents": "Agents' logs",
    "store": "Store",
    "config": "Config",
    "service": "Service",
    "registration": "Agents' access to the store",
}
_STYLES = {"ok": "green", "note": "dim", "warning": "yellow", "problem": "red"}


@app.command(epilog="Example: backlore doctor")
def doctor(json: options.Json = False) -> None:
    """Check the agents' folders, the store, the config, the service and the agents' registration.

    Each finding has its next step. Nothing is changed. The exit status is 1 if there is a problem.
    """
    from ...coordinator.checkup import checkup
    from ...schemas.maintenance import DoctorReport
    from ..registration import registration_findings
    from ..service import service_finding

    places = Places.from_environment()
    findings = [*checkup(places), service_finding(places), *registration_findings()]
    problems, warnings = (sum(finding.level == level for finding in findings) for level in ("problem", "warning"))
    if json:
        print_json(DoctorReport(findings))
    else:
        for area, heading in _AREAS.items():
            if own := [finding for finding in findings if finding.area == area]:
                print(paint(heading, "bold"))
            for finding in own:
                print(f"  {paint(f'{finding.level:<7}', _STYLES[finding.level])}  {paint(finding.text)}")
                if finding.next_step:
                    print(f"{'':11}{paint(finding.next_step, 'dim')}")
        print(f"\n{counted(problems, 'problem')}, {counted(warnings, 'warning')}.")
    if problems:
        raise typer.Exit(1)
