"""Whether the job talks to a server. That may hand a restart other work, such as the next trial."""

import sys
from typing import Any, Set

from .. import events
from ..imports import after_import
from ..patching import around
from ..protocol import CLIENT_PROGRAMS, Connected
from .sources import is_project

# These connect in native code, so loading one counts.
_NATIVE = ("psycopg", "psycopg2", "MySQLdb", "mysql.connector", "pyodbc", "confluent_kafka", "pycurl", "grpc")
# These download a file by its name, or reach another process of the job.
_HARMLESS = ("huggingface_hub", "torch.hub", "torchvision.datasets", "multiprocessing", "jupyter_client")
_HARMLESS_FUNCTIONS = ("get_file", "socketpair", "_fallback_socketpair")
_GO_BETWEENS = ("safe_train_inside", "socket", "ssl", "threading")


class Servers:
    def __init__(self) -> None:
        self._clients: Set[str] = set()

    def install(self) -> None:
        after_import("socket", self._hook_sockets)
        after_import("subprocess", lambda module: around(module.Popen, "__init__", self._starting, __name__))
        for name in _NATIVE:
            after_import(name, lambda module: self._report(module.__name__))

    def _hook_sockets(self, module: Any) -> None:
        def connecting(original: Any, socket: Any, *args: Any) -> Any:
            # Connecting a datagram socket sends nothing. It is how a program finds its own address.
            if not socket.type & module.SOCK_DGRAM:
                self._report(_client(sys._getframe()))
            return original(socket, *args)

        for name in ("connect", "connect_ex"):
            around(module.socket, name, connecting, __name__)

    def _starting(self, original: Any, *args: Any, **options: Any) -> Any:
        words = args[1] if len(args) > 1 else options.get("args")
        command = words[0] if isinstance(words, (list, tuple)) and words else words
        for name in CLIENT_PROGRAMS.findall(str(command)):
            self._report(name)
        return original(*args, **options)

    def _report(self, client: str) -> None:
        if client and client not in self._clients:
            self._clients.add(client)
            events.send(Connected(client=client))


def _client(frame: Any) -> str:
    """The library that the job's own code has called. Nothing if what that does is harmless."""
    client = "socket"
    while frame and not is_project(frame.f_code.co_filename):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_HARMLESS) or frame.f_code.co_name in _HARMLESS_FUNCTIONS:
            return ""
        client = client if module.startswith(_GO_BETWEENS) else module.partition(".")[0]
        frame = frame.f_back
    return client
