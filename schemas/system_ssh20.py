"""This module holds what reading SSH hosts needs of the system, where the systems differ."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_CSIDL_PROFILE = 0x28
_FSCTL_SET_SPARSE = 0x900C4
_MAX_PATH = 260


def account_home() -> Path:
    """Return the home folder that the system records for this account, whatever the environment says."""
    if sys.platform == "win32":
        import ctypes

        folder = ctypes.create_unicode_buffer(_MAX_PATH)
        ctypes.windll.shell32.SHGetFolderPathW(None, _CSIDL_PROFILE, None, 0, folder)
        return Path(folder.value)
    import pwd

    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def without_terminal() -> dict[str, Any]:
    """Return the options of Popen for a process that cannot ask the user anything, and that `kill_tree` can end."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def kill_tree(process: subprocess.Popen[Any]) -> None:
    """Kill a process that was started `without_terminal`, and those that it has started."""
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def command_line(words: list[str]) -> str:
    """Return a command as one line, for a program that starts it through `sh`, or on Windows directly."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def allow_holes(file: IO[bytes]) -> None:
    """Let the unwritten parts of a file take no room. NTFS fills them with zeros unless it is told so."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes import wintypes

        handle, returned = wintypes.HANDLE(msvcrt.get_osfhandle(file.fileno())), ctypes.byref(wintypes.DWORD())
        # A file system without holes refuses, and the file is then only larger.
        ctypes.windll.kernel32.DeviceIoControl(handle, _FSCTL_SET_SPARSE, None, 0, None, 0, returned, None)
