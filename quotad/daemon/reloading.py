"""Stepping down. The process replaces its own image, so no reply or state of the old leader can survive."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

import msgspec

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_VARIABLE = "_QUOTAD_RELOADED"


class Reloaded(msgspec.Struct, frozen=True):
    """What one image tells the next."""

    listen: str
    """With the real port."""
    children: list[int]


def reload(told: Reloaded, is_stopping: Callable[[], bool]) -> NoReturn:
    # In this order, so that a signal to stop cannot fall between the two images.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_DFL)
    if is_stopping():
        os._exit(0)
    environment = {**os.environ, _VARIABLE: msgspec.json.encode(told).decode()}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def after_reload() -> Reloaded | None:
    """None at a real start. The last image's children end by themselves, and are collected."""
    if not (text := os.environ.pop(_VARIABLE, "")):
        return None
    told = msgspec.json.decode(text, type=Reloaded)
    for child in told.children:
        threading.Thread(target=os.waitpid, args=(child, 0), daemon=True).start()
    return told
