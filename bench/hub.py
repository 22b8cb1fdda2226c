"""Writing index.json, serving /list, and the server's memory under parallel requests."""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import measure

_WRITE_INDEX = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import measure
from backlore.engine.hub.index_file import write_index
from backlore.schemas.places import Places

def once():
    cpu = time.process_time()
    return measure.timed(lambda: write_index(Places.from_environment())), time.process_time() - cpu

seconds, cpu = sorted(once() for _ in range(3))[1]
print(json.dumps({"seconds": round(seconds, 3), "cpuSeconds": round(cpu, 3), "rssMiB": measure.peak_rss_mib()}))
"""
_CLIENTS = 16


def run(home: Path, state: Path) -> dict:
    with tempfile.TemporaryDirectory() as hub:
        env = measure.environment(home, state) | {"DSH_AGENT_CONTEXT_HOME": hub}
        writing = subprocess.check_output([sys.executable, "-c", _WRITE_INDEX, str(Path(__file__).parent)], env=env)
        index = Path(hub, "index.json").read_bytes()
        sessions = [session for group in json.loads(index)["groups"] for session in group["sessions"]]
        figures = {"sessions": len(sessions), "indexMB": round(len(index) / 1e6, 1), "writeIndex": json.loads(writing)}
        return figures | _serve(env, sessions)


def _serve(env: dict[str, str], sessions: list[dict]) -> dict:
    largest = sorted(sessions, key=lambda session: -session["sizeBytes"])[:_CLIENTS]
    transcripts = [f"transcript?id={quote(session['agent'] + ':' + session['id'])}" for session in largest]
    command = [measure.COMMAND, "serve", "--port", "0", "--no-watch"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().split()[-1]).netloc
            figures = {
                f"{route}Ms": measure.percentiles(_fetch(address, route) for _ in range(runs))
                for route, runs in (("ping", 100), ("stats", 5), ("list", 5))
            }
            figures["serverRssMiB"] = measure.peak_rss_mib(server.pid)
            with ThreadPoolExecutor(_CLIENTS) as clients:
                list(clients.map(lambda route: _fetch(address, route), ["list", "stats"] * 8 + transcripts))
            return figures | {"parallelServerRssMiB": measure.peak_rss_mib(server.pid)}
        finally:
            server.terminate()


def _fetch(address: str, route: str) -> float:
    start, connection = time.perf_counter(), HTTPConnection(address)
    connection.request("GET", f"/agent-context/api/{route}")
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"/{route} gave {response.status}: {response.read().decode()}")
    while response.read(1 << 20):
        pass
    connection.close()
    return time.perf_counter() - start


if __name__ == "__main__":
    measure.main(run)
