"""This module holds what differs between Linux, macOS and Windows.

Every command loads it, so whatever else it needs is imported where it is used.
"""

import errno
import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

if TYPE_CHECKING:
    import subprocess

    import psutil

IS_WINDOWS = sys.platform == "win32"
# Without it, Windows translates the line ends that `os.read` and `os.write` pass.
BINARY: int = getattr(os, "O_BINARY", 0)
# What a write raises once nobody reads the pipe. Windows says EINVAL.
PIPE_CLOSED = OSError if IS_WINDOWS else BrokenPipeError
# Ends the name of a program that must be no batch file, whose arguments cmd.exe would interpret.
EXE = ".exe" if IS_WINDOWS else ""
SQLITE_WITHOUT_LOCKS = "win32-none" if IS_WINDOWS else "unix-none"

_READ, _WRITE = 0x80000000, 0x40000000
_SHARE_READ, _SHARE_ALL = 1, 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_SHARING_VIOLATION, _INVALID_NAME = 32, 123
_BELOW_NORMAL_PRIORITY = 0x4000
_ESCAPE_SEQUENCES = 4
# Windows's locks keep readers out too, so the byte that is locked lies far beyond the file's end.
_LOCKED_BYTE = 1 << 40
_LONGEST_PLAIN_PATH, _MAX_PATH = 247, 260
_CSIDL_PROFILE, _FSCTL_SET_SPARSE = 0x28, 0x900C4
_QUERY_INFORMATION, _MEM_COMMIT, _MEM_PRIVATE = 0x400, 0x1000, 0x20000
_RECOUNT_BYTES = 16 << 20
_PROGRAM_ENDINGS = (".exe", ".cmd", ".bat")
# WSL 1 mounts a Windows drive as drvfs, and WSL 2 as one of the others.
_HOST_FILE_SYSTEMS = ("drvfs", "9p", "virtiofs")
_PATIENCE_SECONDS, _POLL_SECONDS, _PARENT_CHECK_SECONDS = 3, 0.002, 0.2
# cmd.exe acts on these even between quotes, or after a batch file has taken its quotes off.
_UNSAFE_IN_BATCH = r'["%!^&|<>()]'


class _Readable(Protocol):
    def fileno(self) -> int: ...


_Result = TypeVar("_Result")
_Stream = TypeVar("_Stream", bound=_Readable)


# Folders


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


def account_home() -> Path:
    """Return the home folder that the system records for this account, whatever the environment says."""
    if sys.platform == "win32":
        import ctypes

        folder = ctypes.create_unicode_buffer(_MAX_PATH)
        ctypes.windll.shell32.SHGetFolderPathW(None, _CSIDL_PROFILE, None, 0, folder)
        return Path(folder.value)
    import pwd

    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def host_drives() -> list[str]:
    """Return where the drives of the system around this one are mounted, as Windows's are in WSL."""
    import psutil

    if sys.platform != "linux":
        return []
    return [mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype in _HOST_FILE_SYSTEMS]


def is_wsl() -> bool:
    return sys.platform == "linux" and "microsoft" in os.uname().release.lower()


# Paths


def slashed(path: str | os.PathLike[str]) -> str:
    """Spell a path of this machine as the store does: on Windows with slashes, and its drive in upper case."""
    path = os.fspath(path)
    if not IS_WINDOWS:
        return path
    path = path.replace("\\", "/").replace("//?/UNC/", "//").removeprefix("//?/")
    return path[0].upper() + path[1:] if path[1:2] == ":" else path


def any_length(path: str) -> str:
    """Return a path in a form that the system takes at any length. Windows says of a long one that it is not there."""
    if not IS_WINDOWS or len(path) <= _LONGEST_PLAIN_PATH:
        return path
    path = os.path.abspath(slashed(path))
    return f"\\\\?\\UNC{path[1:]}" if path.startswith("\\\\") else f"\\\\?\\{path}"


def nameable(relative: str) -> str:
    """Replace what no file's name may hold here. On Windows a colon would name a drive, or a hidden stream."""
    return re.sub(r'[<>:"|?*]', "_", relative) if IS_WINDOWS else relative


def sqlite_uri(path: str) -> str:
    from urllib.parse import quote

    path = slashed(path)
    return f"file://{quote(path if path.startswith('/') else f'/{path}')}"


# Files


def open_unobtrusively(path: str, flags: int) -> int:
    """Open another program's file for reading, so that the program can still rename or delete it."""
    if sys.platform == "win32":
        return _create_file(any_length(path), _READ, _SHARE_ALL, _OPEN_EXISTING)
    return os.open(path, flags)


def is_absence(error: OSError) -> bool:
    """Tell whether an error says only that nothing is at a path. Windows may call the path invalid instead."""
    return isinstance(error, FileNotFoundError | NotADirectoryError) or getattr(error, "winerror", 0) == _INVALID_NAME


def read_at(file: int, size: int, offset: int) -> bytes:
    """Read from an offset, and leave the file's position as it is."""
    if sys.platform != "win32":
        return os.pread(file, size, offset)
    with _positioned(file, offset):
        return os.read(file, size)


def sync_folder(folder: Path) -> None:
    """Make a folder's entries durable. Windows cannot open a folder for that, and NTFS journals them."""
    if not IS_WINDOWS:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def patiently(action: Callable[[], _Result]) -> _Result:
    """Replace, delete or read a file. Windows refuses that while a reader or a virus scanner is at it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while IS_WINDOWS and time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(10 * _POLL_SECONDS)
    return action()


def unless_in_use() -> AbstractContextManager[None]:
    """Give up deleting a file that Windows keeps because it is open."""
    return suppress(PermissionError) if IS_WINDOWS else nullcontext()


def is_held_open(path: Path) -> bool:
    """Tell whether a file can be neither deleted nor replaced because it is open, as happens only on Windows."""
    if sys.platform == "win32":
        try:
            os.close(patiently(lambda: _create_file(str(path), _READ, 0, _OPEN_EXISTING)))
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
    return False


def allow_holes(file: IO[bytes]) -> None:
    """Let the unwritten parts of a file take no room. NTFS fills them with zeros unless it is told so."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes import wintypes

        handle, returned = wintypes.HANDLE(msvcrt.get_osfhandle(file.fileno())), ctypes.byref(wintypes.DWORD())
        # A file system without holes refuses, and the file is then only larger.
        ctypes.windll.kernel32.DeviceIoControl(handle, _FSCTL_SET_SPARSE, None, 0, None, 0, returned, None)


# Locks


def try_lock(path: Path, *, shared: bool = False) -> int | None:
    """Lock a file, or return None if another has. The lock lasts while any process has the descriptor.

    A shared lock needs the file to exist.
    """
    if sys.platform == "win32":
        # A lock on bytes would end with its first process. A refusal to share lasts as long as any inherited handle.
        access, creation = (_READ, _OPEN_EXISTING) if shared else (_READ | _WRITE, _OPEN_ALWAYS)
        try:
            return _create_file(str(path), access, _SHARE_READ, creation)
        except OSError as error:
            if error.winerror != _SHARING_VIOLATION:
                raise
            return None
    import fcntl

    lock = os.open(path, os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


@contextmanager
def locked(file: int) -> Iterator[None]:
    """Wait for the lock of an open file, which keeps out only those who ask for it too."""
    if sys.platform == "win32":
        import msvcrt

        def change(mode: int) -> None:
            with _positioned(file, _LOCKED_BYTE):
                msvcrt.locking(file, mode, 1)

        while True:
            try:
                change(msvcrt.LK_NBLCK)
                break
            except OSError as error:
                # Wine sets no number for a lock that is taken.
                if error.errno not in (errno.EACCES, 0):
                    raise
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            change(msvcrt.LK_UNLCK)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def open_folder_for_lock(folder: Path) -> int:
    """Return a descriptor whose lock stands for a folder. On Windows it is that of a file in it."""
    return os.open(folder / ".lock", os.O_RDWR | os.O_CREAT) if IS_WINDOWS else os.open(folder, os.O_RDONLY)


# Processes


def start_python(
    arguments: Sequence[str], *, detached: bool = False, locks: Sequence[int] = (), **options: Any
) -> "subprocess.Popen[bytes]":
    """Start this Python where Ctrl-C does not reach it. It holds the `locks` too, and `detached` has no terminal."""
    import subprocess

    if sys.platform == "win32":
        import msvcrt

        handles = [msvcrt.get_osfhandle(lock) for lock in locks]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        # A venv's python.exe only launches the real one, which would have another id. multiprocessing does the same.
        return subprocess.Popen(
            [getattr(sys, "_base_executable", sys.executable), "-P", *arguments],
            env=os.environ | {"__PYVENV_LAUNCHER__": sys.executable},
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | (subprocess.CREATE_NO_WINDOW if detached else 0),
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            **options,
        )
    options |= {"start_new_session": True} if detached else {"process_group": 0}
    process: Any = subprocess.Popen([sys.executable, "-P", *arguments], pass_fds=locks, **options)
    return process


def without_terminal() -> dict[str, Any]:
    """Return the options of `Popen` for a process that no terminal can reach, and that can ask at none."""
    if sys.platform == "win32":
        import subprocess

        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def kill_tree(process: "subprocess.Popen[Any]") -> None:
    """Kill a process that was started `without_terminal`, and those that it has started."""
    import signal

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


def no_window_flags() -> int:
    """Return the creation flags that give a process, and all that it starts, a console without a window."""
    import subprocess

    return subprocess.CREATE_NO_WINDOW if sys.platform == "win32" else 0


def memory_held(pid: int) -> int:
    """Return a process's bytes, counted so that those of several processes add up. Raise psutil's errors."""
    import psutil

    process = psutil.Process(pid)
    if sys.platform == "win32":
        with suppress(OSError):
            return process.memory_full_info().uss
        # Wine has no USS. Its `vms` is what is resident of the process's own pages, and of its copies of the libraries.
        resident = process.memory_info().vms
        return max(0, resident - _library_copies(process, resident // _RECOUNT_BYTES))
    if sys.platform == "darwin":
        # Only root learns what another process shares. It runs the same Python, so it shares about what this one does.
        own = psutil.Process().memory_full_info()
        return max(0, process.memory_info().rss - (own.rss - own.uss))
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss)


def usual_peaks_mib() -> tuple[int, int]:
    """Return the usual peak of the coordinator and the committer together, and that of one worker."""
    # Measured on Linux, and under Wine with the libraries counted once. macOS is not measured, and gets the larger.
    return (68, 28) if sys.platform == "linux" else (76, 40)


def service_manager_name() -> str:
    return {"darwin": "launchd", "win32": "schtasks"}.get(sys.platform, "systemd")


def private_files() -> dict[str, Any]:
    """Return the options of `Popen` that keep a process's new files private. On Windows their folder does."""
    return {} if IS_WINDOWS else {"umask": 0o077}


def readable(streams: Sequence[_Stream], seconds: float) -> list[_Stream]:
    """Wait until some of the streams have data or have ended, and return those."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        def is_ready(stream: _Stream) -> bool:
            try:
                return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(stream.fileno()))[0])
            except OSError:
                # It has ended, or is a file.
                return True

        deadline = time.monotonic() + seconds
        while not (ready := list(filter(is_ready, streams))) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return ready
    import select

    return select.select(streams, [], [], seconds)[0]


def is_running(pid: int) -> bool:
    """Tell whether a process of this user's has this id."""
    try:
        if sys.platform == "win32":
            # There, signal 0 is Ctrl-C.
            return not _ends_within(pid, 0)
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True


def wait_for_parent(pid: int) -> None:
    """Return once this process's parent, which has this id, has ended."""
    if sys.platform == "win32":
        import _winapi

        # An orphan keeps its parent's id there.
        with suppress(OSError):
            _ends_within(pid, _winapi.INFINITE)
    else:
        while os.getppid() == pid:
            time.sleep(_PARENT_CHECK_SECONDS)


def lower_priority() -> None:
    if sys.platform == "win32":
        import _winapi
        import ctypes

        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(_winapi.GetCurrentProcess()), _BELOW_NORMAL_PRIORITY)
    else:
        os.nice(10)


def ending_signals() -> list[int]:
    """Return the signals that ask a process to end."""
    import signal

    if sys.platform == "win32":
        return [signal.SIGINT, signal.SIGTERM, signal.SIGBREAK]
    # Under nohup, SIGHUP must stay ignored.
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


def ask_self_to_end() -> None:
    import signal

    if IS_WINDOWS:
        # There, `os.kill` would run no handler.
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


def interruption() -> int:
    """Return the signal that stops a child. Windows can only kill it, which a sync survives."""
    import signal

    return signal.SIGTERM if IS_WINDOWS else signal.SIGINT


def find_program(name: str) -> str | None:
    """Return a program's path: on the PATH, unless the name has a folder.

    On Windows, `which` and `Popen` would prefer a namesake in the current folder.
    """
    if not IS_WINDOWS:
        import shutil

        return shutil.which(name)
    folders = [""] if os.path.dirname(name) else filter(os.path.isabs, os.get_exec_path())
    endings = [""] if name.lower().endswith(_PROGRAM_ENDINGS) else _PROGRAM_ENDINGS
    paths = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    return next(filter(os.path.isfile, paths), None)


def require_program(name: str) -> str:
    """Return the path by which to start a program, or raise FileNotFoundError as starting it would."""
    if program := find_program(name):
        return program
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def takes_safely(program: str, arguments: Sequence[str]) -> bool:
    """Tell whether the arguments reach a program as they are. npm's are batch files on Windows, which cmd.exe runs."""
    is_batch = IS_WINDOWS and not program.lower().endswith(".exe")
    return not (is_batch and re.search(_UNSAFE_IN_BATCH, "".join(arguments)))


def become(arguments: list[str]) -> NoReturn:
    """Run a program in this one's place. Windows cannot, so there this one waits, and passes on the exit status."""
    import signal

    if sys.platform == "win32":
        import subprocess

        # Ctrl-C belongs to the program.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([require_program(arguments[0]), *arguments[1:]]))
    # Python ignores these, and a program that takes its place would too.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(arguments[0], arguments)


def program_path(started_as: str) -> str:
    """Return the full path of the running command. Windows's launchers leave out its ending."""
    path = slashed(os.path.abspath(started_as))
    return f"{path}.exe" if IS_WINDOWS and os.path.isfile(f"{path}.exe") else path


# Times, terminals and shells


def within_local_time(seconds: float) -> float:
    """Return the nearest time that the system can give in the local zone. Windows knows only 1970 to 3000."""
    return min(max(seconds, 2 * 86_400), 32_503_680_000) if IS_WINDOWS else seconds


def prepare_streams() -> None:
    """Make the standard streams write any text. On Windows that is UTF-8 with plain line ends, and colours."""
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper):
            continue
        stream.reconfigure(errors="replace")
        if sys.platform == "win32":
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
            if stream.isatty():
                import ctypes
                import msvcrt

                console, mode = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())), ctypes.c_ulong()
                if ctypes.windll.kernel32.GetConsoleMode(console, ctypes.byref(mode)):
                    ctypes.windll.kernel32.SetConsoleMode(console, mode.value | _ESCAPE_SEQUENCES)


def is_closed_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (IS_WINDOWS and error.errno == errno.EINVAL and not error.filename)


def command_line(words: list[str]) -> str:
    """Return a command as one line, for a program that starts it through `sh`, or on Windows directly."""
    import shlex
    import subprocess

    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def posix_line(arguments: Sequence[str], folder: str | None) -> str:
    import shlex

    change = f"{'cd --' if folder.startswith('-') else 'cd'} {shlex.quote(folder)} && " if folder else ""
    return change + shlex.join(arguments)


def shell_line(arguments: Sequence[str], folder: str | None) -> str | None:
    """Return a line with which the user's shell runs a command in a folder, or None if it cannot be quoted safely.

    On Windows that is PowerShell, unless Git Bash or BACKLORE_SHELL says otherwise.
    """
    shell = os.environ.get("BACKLORE_SHELL") or ("bash" if "MSYSTEM" in os.environ else "powershell")
    if not IS_WINDOWS or shell == "bash":
        return posix_line(arguments, folder)
    # Windows PowerShell passes on a double quote bare, and the command may be a batch file.
    if any(re.search(r'["%]' if " " in word else _UNSAFE_IN_BATCH, word) for word in arguments):
        return None
    quoted = '"{}"'.format if shell == "cmd" else _for_powershell
    command = " ".join(word if re.fullmatch(r"[\w:/-]+", word, re.ASCII) else quoted(word) for word in arguments)
    if not folder:
        return command
    if shell == "cmd":
        return None if re.search(r'["%!]', folder) else f"cd /d {quoted(os.path.normpath(folder))} && {command}"
    return f"Set-Location -LiteralPath {quoted(folder)}; if ($?) {{ {command} }}"


def hook_line(program: str, variables: dict[str, str]) -> str:
    """Return the line with which an agent's shell runs `backlore hook`.

    On Windows that may be Git Bash, PowerShell or cmd.exe. They agree on a bare program and on arguments in double
    quotes, but not on how to set a variable, so the variables are arguments.
    """
    if sys.platform == "win32":
        import ctypes

        bare, short = r"[\w:/.~-]+", ctypes.create_unicode_buffer(1024)
        folder, name = os.path.split(program)
        if not re.fullmatch(bare, program) and ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short)):
            program = f"{slashed(short.value)}/{name}"
        assignments = (f'"{name}={slashed(value)}"' for name, value in variables.items())
        return " ".join([program if re.fullmatch(bare, program) else f'"{program}"', "hook", *assignments])
    words = [f"{name}={value}" for name, value in variables.items()]
    return posix_line([*(["env", *words] if words else []), program, "hook"], None)


def _for_powershell(word: str) -> str:
    # It takes typographic quotes for quotes too.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


@contextmanager
def _positioned(file: int, offset: int) -> Iterator[None]:
    position = os.lseek(file, 0, os.SEEK_CUR)
    os.lseek(file, offset, os.SEEK_SET)
    try:
        yield
    finally:
        os.lseek(file, position, os.SEEK_SET)


if sys.platform == "win32":
    from functools import cache, lru_cache

    @cache
    def _kernel() -> Any:
        import ctypes
        from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        return kernel

    def _create_file(path: str, access: int, sharing: int, creation: int) -> int:
        """Open a file and say what others may do with it meanwhile, which `os.open` cannot."""
        import ctypes
        import msvcrt

        if (handle := _kernel().CreateFileW(path, access, sharing, None, creation, 0, None)) == -1:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code).rstrip(". \r\n"), path, code)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

    @lru_cache
    def _library_copies(process: "psutil.Process", size_class: int) -> int:
        """Return what a process holds under Wine without having allocated it.

        Finding out takes 40 ms or more, and the answer seldom changes, so it is kept for each class of size.
        """
        import _winapi
        import ctypes
        import struct

        import psutil

        resident = process.memory_info().vms
        try:
            handle = _winapi.OpenProcess(_QUERY_INFORMATION, False, process.pid)
        except OSError:
            raise psutil.NoSuchProcess(process.pid) from None
        # Of MEMORY_BASIC_INFORMATION: the region's start, size, state and type.
        fields = struct.Struct("PPINIII0P")
        region, address, allocated = ctypes.create_string_buffer(fields.size), 0, 0
        query, pointer = ctypes.windll.kernel32.VirtualQueryEx, ctypes.c_void_p
        while query(pointer(handle), pointer(address), region, ctypes.c_size_t(fields.size)):
            start, _, _, size, state, _, kind = fields.unpack(region)
            allocated += size if (state, kind) == (_MEM_COMMIT, _MEM_PRIVATE) else 0
            address = start + size
        _winapi.CloseHandle(handle)
        return max(0, min(resident, process.memory_info().vms) - allocated)

    def _ends_within(pid: int, milliseconds: int) -> bool:
        import _winapi

        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        try:
            return _winapi.WaitForSingleObject(process, milliseconds) == _winapi.WAIT_OBJECT_0
        finally:
            _winapi.CloseHandle(process)
