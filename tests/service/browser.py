"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import select
import subprocess
import time

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium's sandbox does not start as root, which is how containers run the tests.
    "--no-sandbox",
]


class Browser:
    """One tab. ``requested`` lists every URL that it has asked for."""

    def __init__(self, program, profile):
        # Chromium reads commands from descriptor 3 and replies on 4.
        launch = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", launch, "sh", program, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._buffer, self._session, self._loaded, self.requested = b"", {}, False, []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        self.call("Page.enable")
        self.call("Network.enable")

    def close(self):
        self._process.communicate(b'{"id": 1, "method": "Browser.close"}\0', timeout=60)

    def call(self, method, **params):
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while "id" not in (message := self._next()):
            pass
        return message["result"]

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression)["result"]

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).textContent")["value"]

    def pick(self, selector, path):
        picker = self.evaluate(f"document.querySelector({selector!r})")["objectId"]
        self.call("DOM.setFileInputFiles", objectId=picker, files=[str(path)])

    def fill(self, name, text):
        self.evaluate(f"document.forms[0].elements[{name!r}].value = {text!r}")

    def visit(self, url):
        self._navigate("Page.navigate", url=url)

    def value(self, expression):
        return self.evaluate(expression).get("value")

    def click(self, selector):
        self.evaluate(f"document.querySelector({selector!r}).click()")

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not self.value(condition):
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)

    def submit(self):
        self.click("[name=format]")
        self.wait_for("!document.forms[0].elements.format.disabled")

    def refusals(self):
        """The text of each refusal that can be seen, by the id of its field."""
        seen = "[...document.querySelectorAll('.refusal')].filter(p => p.checkVisibility())"
        pairs = json.loads(self.value(f"JSON.stringify({seen}.map(p => [p.id, p.textContent]))"))
        return {name.removesuffix("-refusal"): text for name, text in pairs}

    def _navigate(self, method, **params):
        self._loaded = False
        self.call(method, **params)
        while not self._loaded:
            self._next()

    def _next(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium is silent"
            chunk = os.read(self._process.stdout.fileno(), 2**16)
            assert chunk, "Chromium has ended"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(text)
        self._loaded |= message.get("method") == "Page.loadEventFired"
        if message.get("method") == "Network.requestWillBeSent":
            self.requested.append(message["params"]["request"]["url"])
        return message
