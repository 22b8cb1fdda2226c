"""This module opens one connection to a host: through `ssh`, or on a machine without it through paramiko."""

import shutil
from contextlib import ExitStack

from . import builtin, openssh


class Connection:
    """A connection holds an SFTP session with one host, and raises every failure, now or later, as HostFailed."""

    def __init__(self, host: str) -> None:
        connect = openssh.connect if shutil.which("ssh") else builtin.connect
        with ExitStack() as opened:
            self.address, self.sftp = connect(host, opened)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()
