import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def home(lab, monkeypatch):
    """The lab's state folder, for this process too."""
    monkeypatch.setenv("SAFE_TRAIN_HOME", str(lab.home))
    return lab.home


@pytest.fixture
def server(lab, monkeypatch):
    """An HTTP server on loopback, which keeps what it is sent. It refuses /refuse and never answers /hang."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            httpd.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if self.path.startswith("/hang"):
                over.wait()
                return
            self.send_response(403 if self.path.startswith("/refuse") else 200)
            self.end_headers()

        def do_GET(self):
            httpd.received.append(self.path)
            self.send_response(404)
            self.end_headers()

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.received, httpd.address = [], f"127.0.0.1:{httpd.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    lab.env["no_proxy"] = "127.0.0.1"
    threading.Thread(target=httpd.serve_forever, args=(0.02,), daemon=True).start()
    yield httpd
    over.set()
    httpd.shutdown()
    httpd.server_close()
