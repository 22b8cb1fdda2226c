"""An SFTP server on loopback that serves a folder to read. Wine has no sshd, so it is paramiko's."""

import socket
import threading
from contextlib import contextmanager, suppress

import paramiko
from paramiko import SFTPAttributes


class _Login(paramiko.ServerInterface):
    def __init__(self, key):
        self._key = key

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key == self._key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class _Files(paramiko.SFTPServerInterface):
    def __init__(self, server, folder):
        self._folder = folder

    def canonicalize(self, path):
        return "/" if path == "." else path

    def stat(self, path):
        file = self._folder / path.lstrip("/")
        return SFTPAttributes.from_stat(file.stat()) if file.exists() else paramiko.SFTP_NO_SUCH_FILE

    def list_folder(self, path):
        if not (folder := self._folder / path.lstrip("/")).is_dir():
            return paramiko.SFTP_NO_SUCH_FILE
        return [SFTPAttributes.from_stat(entry.stat(), entry.name) for entry in folder.iterdir()]

    def open(self, path, flags, attr):
        handle = paramiko.SFTPHandle()
        handle.readfile = (self._folder / path.lstrip("/")).open("rb")
        return handle


@contextmanager
def serving(folder, client_home, name):
    """Serve a folder to one connection, as the host `name` of a scratch home's ~/.ssh."""
    host_key, user_key = paramiko.ECDSAKey.generate(), paramiko.ECDSAKey.generate()

    def serve():
        with suppress(OSError):
            transport = paramiko.Transport(listener.accept()[0])
            transport.add_server_key(host_key)
            transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _Files, folder)
            transport.start_server(server=_Login(user_key))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (ssh := client_home / ".ssh").mkdir(exist_ok=True)
        user_key.write_private_key_file(str(ssh / "id_ecdsa"))
        (ssh / "config").write_text(f"Host {name}\nHostName 127.0.0.1\nPort {port}\n")
        (ssh / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key.get_name()} {host_key.get_base64()}\n")
        threading.Thread(target=serve, daemon=True).start()
        yield
