"""A restart may get other work from a server than the attempt before it got."""

import itertools
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.lab import PYTHON

pytestmark = pytest.mark.slow

ASKS = "import urllib.request as r; print('trial', r.build_opener(r.ProxyHandler({})).open(URL).read())"
AMONG_ITSELF = """
import multiprocessing, socket
if __name__ == "__main__":
    with multiprocessing.Manager() as manager:
        manager.list([1])
    socket.socketpair()
    socket.socket(type=socket.SOCK_DGRAM).connect(("127.0.0.1", 9))
"""


@pytest.fixture
def trials():
    numbers = itertools.count(1)

    class NextTrial(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"%d" % next(numbers))

    with HTTPServer(("127.0.0.1", 0), NextTrial) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(lab, code, attempts=2):
    lab.ladder("ladder: [{wait: 0.01s}]")
    result = lab.run("--", *lab.job(f"{code}\nsys.exit(OOM if ATTEMPT < {attempts} else 0)"))
    assert (result.record["status"], len(result.record["attempts"])) == ("succeeded", attempts)
    return result


@pytest.mark.parametrize(("attempts", "fidelity"), [(1, "exact"), (2, "unverified")])
def test_a_restart_takes_the_next_trial(lab, trials, attempts, fidelity):
    result = run(lab, f"URL = {trials!r}\n{ASKS}", attempts)
    assert f"trial b'{attempts}'" in result.out
    assert result.record["fidelity"] == fidelity
    assert ("talked to a server, through urllib" in result.err) == (fidelity != "exact")


def test_a_native_client_counts_once_it_is_loaded(lab):
    lab.write("psycopg2.py", "")
    result = run(lab, "import psycopg2")
    assert result.record["fidelity"] == "unverified"
    assert "through psycopg2" in result.err


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a shell.")
@pytest.mark.parametrize("through", ["python", "shell"])
def test_a_program_that_is_a_client_counts(lab, through):
    lab.write("curl", "#!/bin/sh\n").chmod(0o755)
    if through == "python":
        result = run(lab, "import subprocess; subprocess.run(['./curl', 'next'])")
    else:
        lab.ladder("ladder: [{wait: 0.01s}]")
        job = lab.job("sys.exit(OOM if ATTEMPT < 2 else 0)")[-1]
        result = lab.run("--", "sh", "-c", f"{PYTHON} {job} $(./curl next)")
    assert result.record["fidelity"] == "unverified"
    assert "curl" in result.record["remarks"][-1]


@pytest.mark.skipif(sys.platform != "linux", reason="The manager needs a fork.")
def test_talk_among_its_own_processes_does_not_count(lab):
    assert run(lab, AMONG_ITSELF).record["fidelity"] == "exact"
