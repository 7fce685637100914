"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Self

from .client import Json

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
)
_BUSES = ("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS")
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowRight": 39}

# Widths, in CSS pixels.
DESKTOP = 1280
PHONE = 390


class Browser:
    """One tab. `with` stops it. `flags` are added to Chromium's."""

    def __init__(self, profile: Path, *flags: str) -> None:
        chromium = shutil.which("chromium")
        if not chromium:
            raise FileNotFoundError("chromium is not on PATH; ./dev test installs it")
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [chromium, *_FLAGS, *as_root, *flags, f"--user-data-dir={profile}"]
        self._child = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            # Nothing of the user's desktop: no home folder and no message bus.
            env={"PATH": os.environ["PATH"], "HOME": str(profile), **dict.fromkeys(_BUSES, "disabled:")},
            start_new_session=True,
        )
        self._unread = b""
        self._calls = 0
        self._session: Json = {}
        # Since the last `open`: uncaught exceptions and breaches of the content policy, and each URL asked for.
        self.errors: list[Json] = []
        self.requests: list[str] = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(DESKTOP)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self._child.pid, signal.SIGKILL)
        self._child.communicate()

    def call(self, method: str, **params: object) -> Json:
        assert self._child.stdin
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._child.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._read()).get("id") != self._calls:
            self._note(message.get("method", ""), message.get("params", {}))
        assert "error" not in message, message
        result: Json = message["result"]
        return result

    def open(self, url: str) -> None:
        self.call("Page.navigate", url="about:blank")
        self.errors.clear()
        self.requests.clear()
        self.call("Page.navigate", url=url)

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector: str) -> str:
        """What a person sees of that element."""
        found = f"document.querySelector({json.dumps(selector)})"
        return str(self.evaluate(f"{found}?.checkVisibility() ? {found}.innerText : ''"))

    def type(self, selector: str, text: str) -> None:
        self.evaluate(f"document.querySelector({json.dumps(selector)}).select()")
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        self.call("Input.insertText", text=text)

    def click(self, selector: str, x: int = 8, y: int = 8) -> None:
        """At that distance from the element's corner."""
        found = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"{found}.scrollIntoView({{block: 'center'}}), {found}.getBoundingClientRect().toJSON()")
        for kind in ("mousePressed", "mouseReleased"):
            self.call(
                "Input.dispatchMouseEvent", type=kind, x=box["x"] + x, y=box["y"] + y, button="left", clickCount=1
            )

    def press(self, *keys: str) -> None:
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=_KEY_CODES[key])

    def overflowing(self) -> list[str]:
        """The texts that are cut, or that lie beyond the side of the screen or of a box that scrolls."""
        script = """[...document.body.querySelectorAll("*")].filter((each) => {
            const wide = each.scrollWidth > each.clientWidth + 1 && getComputedStyle(each).overflowX !== "visible";
            const box = each.getBoundingClientRect();
            return each.checkVisibility() && (wide || box.left < -1 || box.right > WIDTH + 1);
        }).map((each) => `${each.tagName} ${each.textContent.slice(0, 60)}`)"""
        return list(self.evaluate(script.replace("WIDTH", str(self.width))))

    def screenshot(self, path: Path) -> None:
        """Of the whole page."""
        self.resize(self.width, self.evaluate("document.documentElement.scrollHeight"))
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def resize(self, width: int, height: int = 1000) -> None:
        self.width = width
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def _read(self) -> Json:
        assert self._child.stdout
        while b"\0" not in self._unread:
            more = self._child.stdout.read(1 << 20)
            assert more, "Chromium has exited"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message: Json = json.loads(text)
        return message

    def _note(self, event: str, details: Json) -> None:
        if event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Runtime.exceptionThrown" or details.get("entry", {}).get("source") == "security":
            self.errors.append(details)
