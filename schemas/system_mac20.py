"""This module holds what differs by system in folders, memory, mounts and services."""

import os
import sys
from pathlib import Path

# WSL 1 mounts a Windows drive as drvfs, and WSL 2 as one of the others.
_HOST_FILE_SYSTEMS = ("drvfs", "9p", "virtiofs")


def store_and_config() -> tuple[Path, Path]:
    """Return the store's folder and the config file of a user who has not set `$BACKLORE_HOME`."""
    if sys.platform == "win32":
        return local_app_data() / "backlore", local_app_data() / "backlore" / "config.toml"
    if sys.platform == "darwin":
        store = _macos_folder("archive.db", "XDG_DATA_HOME", ".local/share")
        return store, _macos_folder("config.toml", "XDG_CONFIG_HOME", ".config") / "config.toml"
    store = xdg_folder("XDG_DATA_HOME", ".local/share") / "backlore"
    return store, xdg_folder("XDG_CONFIG_HOME", ".config") / "backlore" / "config.toml"


def xdg_folder(variable: str, in_home: str) -> Path:
    """Return the folder that an XDG variable names. A relative path counts as none, as the specification says."""
    return Path(named) if os.path.isabs(named := os.environ.get(variable, "")) else Path.home() / in_home


def local_app_data() -> Path:
    return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")


def _macos_folder(file: str, variable: str, in_home: str) -> Path:
    """Return the folder in Application Support, unless release 1.0.0 has put `file` into an XDG folder."""
    usual = Path.home() / "Library" / "Application Support" / "backlore"
    xdg = xdg_folder(variable, in_home) / "backlore"
    # A program that the Dock starts lacks the shell's variables, so their common value is tried without them.
    candidates = (xdg, usual) if os.path.isabs(os.environ.get(variable, "")) else (usual, xdg)
    return next((folder for folder in candidates if os.path.exists(folder / file)), usual)


def memory_held(pid: int) -> int:
    """Return a process's bytes, counted so that those of several processes add up. Raise psutil's errors."""
    import psutil

    process = psutil.Process(pid)
    if sys.platform == "win32":
        memory = process.memory_info()
        # There `vms` is the private commit: no shared libraries, but also pages never touched. Wine has no USS.
        return min(memory.vms, memory.rss)
    if sys.platform == "darwin":
        # Only root learns what another process shares. It runs the same Python, so it shares about what this one does.
        own = psutil.Process().memory_full_info()
        return max(0, process.memory_info().rss - (own.rss - own.uss))
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss)


def usual_peaks_mib() -> tuple[int, int]:
    """Return the usual peak of the coordinator and the committer together, and that of one worker."""
    # Measured on Linux, and under Wine. macOS is not measured, and gets the larger figures.
    return (68, 28) if sys.platform == "linux" else (76, 40)


def host_drives() -> list[str]:
    """Return where the drives of the system around this one are mounted, as Windows's are in WSL."""
    import psutil

    if sys.platform != "linux":
        return []
    return [mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype in _HOST_FILE_SYSTEMS]


def is_wsl() -> bool:
    return sys.platform == "linux" and "microsoft" in os.uname().release.lower()


def service_manager_name() -> str:
    return {"darwin": "launchd", "win32": "schtasks"}.get(sys.platform, "systemd")


def no_window_flags() -> int:
    """Return the creation flags that give a process, and all that it starts, a console without a window."""
    import subprocess

    return subprocess.CREATE_NO_WINDOW if sys.platform == "win32" else 0
