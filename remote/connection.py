"""This module opens one connection to a host: through `ssh`, or on a machine without it through paramiko."""

from contextlib import ExitStack

from ..schemas.system import find_program


class Connection:
    """A connection holds an SFTP session with one host, and raises every failure, now or later, as HostFailed."""

    def __init__(self, host: str) -> None:
        if find_program("ssh"):
            from .openssh import connect
        else:
            from .builtin import connect
        with ExitStack() as opened:
            self.address, self.sftp = connect(host, opened)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()
