# ruff: noqa: F401
import json
import os
import signal
import subprocess
import sys
import time

ATTEMPT = int(os.environ.get("SAFE_TRAIN_ATTEMPT", 0))


def announce(name, text=""):
    with open(name + ".draft", "w") as file:
        file.write(str(text))
    os.replace(name + ".draft", name)


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def option(flag):
    return sys.argv[sys.argv.index(flag) + 1]


def send(topic, **fields):
    """An event, as a framework's adapter would send it."""
    from safe_train_inside import events, protocol

    events.send(getattr(protocol, topic)(**fields))


def job_config():
    from safe_train_inside import protocol

    return protocol.read_job_config(os.environ[protocol.VARIABLE])
