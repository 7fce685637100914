"""Polling, for states that a cluster reaches in its own time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_ANY_TRUE_VALUE = object()
_POLL_SECONDS = 0.05


def _matches(value: object, expected: object) -> bool:
    return bool(value) if expected is _ANY_TRUE_VALUE else value == expected


def _describe(value: object, expected: object) -> str:
    return repr(value) if expected is _ANY_TRUE_VALUE else f"{value!r}, expected {expected!r}"


def eventually(read: Callable[[], T], equals: object = _ANY_TRUE_VALUE, *, timeout: float = 30) -> T:
    """Returns the first value of `read` that is true, or that is `equals`. Fails with the last value on timeout."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not _matches(value := read(), equals):
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout} s, still {_describe(value, equals)}")
        time.sleep(_POLL_SECONDS)
    return value


def stays(read: Callable[[], object], equals: object = _ANY_TRUE_VALUE, *, seconds: float = 1) -> None:
    """Fails if `read` stops being true, or being `equals`, within `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while _matches(value := read(), equals):
        if time.monotonic() > deadline:
            return
        time.sleep(_POLL_SECONDS)
    raise AssertionError(f"became {_describe(value, equals)}")
