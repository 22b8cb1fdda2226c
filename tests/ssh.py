"""A real OpenSSH server on loopback that serves a scratch home, and a relay that counts, delays, cuts or stalls."""

import contextlib
import getpass
import os
import queue
import shutil
import socket
import subprocess
import threading
import time

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}:/usr/sbin")


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *arguments], check=True, stdout=subprocess.DEVNULL)


def new_key(path, kind="ed25519", *options):
    keygen("-t", kind, "-N", "", "-f", path, *options)
    return " ".join(path.with_suffix(".pub").read_text().split()[:2])


def listening():
    return socket.create_server(("127.0.0.1", 0))


class Server:
    """Each connection gets an `sshd -i` of its own, behind the relay. Only SFTP is offered, and only to read."""

    def __init__(self, folder, home, round_trip=0.0):
        folder.mkdir(parents=True)
        home.mkdir(parents=True, exist_ok=True)
        self.folder, self.home, self._delay = folder, home, round_trip / 2
        self.host_key = new_key(folder / "host")
        (folder / "authorized").write_text(new_key(folder / "user") + "\n")
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\nPermitOpen 127.0.0.1:*\n"
            f"Subsystem sftp internal-sftp\nForceCommand internal-sftp -R -d {home}\n"
        )
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        # Bytes sent to clients; and after how many of them the relay hangs up, or falls silent.
        self.sent, self.cut_at, self.stall_at = 0, None, None
        self.connections, self.stalled = 0, threading.Event()
        self._listener, self._processes, self._sockets = listening(), [], []
        self.port = self._listener.getsockname()[1]
        _background(self._accept)

    def introduce(self, client_home, name, *settings, known=True, identity=True):
        """Adds the server to a scratch home's ~/.ssh."""
        ssh = client_home / ".ssh"
        ssh.mkdir(exist_ok=True)
        lines = [f"Host {name}", "HostName 127.0.0.1", f"Port {self.port}", f"User {getpass.getuser()}", *settings]
        with (ssh / "config").open("a") as config:
            config.write("\n".join(lines + [f"IdentityFile {self.folder}/user"] * identity) + "\n")
        with (ssh / "known_hosts").open("a") as known_hosts:
            known_hosts.write(f"[127.0.0.1]:{self.port} {self.host_key}\n" * known)

    def configure(self, setting):
        config = self.folder / "sshd_config"
        config.write_text(f"{setting}\n{config.read_text()}")

    def close(self):
        for end in [self._listener, *self._sockets]:
            _hang_up(end)
            end.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ours, theirs = socket.socketpair()
                with theirs:
                    command = [SSHD, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
                    self._processes.append(subprocess.Popen(command, stdin=theirs, stdout=theirs))
                self.connections += 1
                self._sockets += [client, ours]
                self._relay(client, ours, counted=False)
                self._relay(ours, client, counted=True)

    def _relay(self, source, target, counted):
        under_way = queue.SimpleQueue()

        def take():
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    under_way.put((time.monotonic() + self._delay, data))
            under_way.put(None)

        def give():
            with contextlib.suppress(OSError):
                for due, data in iter(under_way.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    if counted and self.stall_at is not None and self.sent >= self.stall_at:
                        return self.stalled.set()
                    if counted and self.cut_at is not None and self.sent >= self.cut_at:
                        break
                    self.sent += len(data) * counted
                    target.sendall(data)
            return _hang_up(target)

        _background(take)
        _background(give)


def _background(function):
    threading.Thread(target=function, daemon=True).start()


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
