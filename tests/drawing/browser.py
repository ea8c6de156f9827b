"""Headless Chromium, driven over the pipes of its DevTools protocol."""

import base64
import io
import itertools
import json
import select
import subprocess
import unicodedata

import pypdf

FLAGS = (
    "--headless",
    "--no-sandbox",  # CI runs as root.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
# Chromium reads commands from descriptor 3, and answers on 4.
PLUMBING = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'
PATIENCE_SECONDS = 60


class Browser:
    """One tab. `events` holds what it has reported since the last `open`."""

    def __init__(self, program, profile):
        command = ["sh", "-c", PLUMBING, "sh", program, *FLAGS, f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.events, self.unread, self.session, self.ids = [], b"", {}, itertools.count(1)

    def __enter__(self):
        tab = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.send(f"{domain}.enable")
        return self

    def __exit__(self, *error):
        # Chromium quits when its pipe closes.
        self.process.communicate(timeout=PATIENCE_SECONDS)

    def send(self, method, **params):
        number = next(self.ids)
        command = {"id": number, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != number:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
            data = ready and self.process.stdout.read(1 << 20)
            assert data, "Chromium does not answer"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width=1200, scheme="light"):
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[preference])
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.reported("Page.loadEventFired"):
            self.events.append(self.receive())

    def evaluate(self, script):
        answer = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"Array.from({found}, element => element.textContent)")

    def shown(self, selector):
        """The words of those that are displayed."""
        found = f"Array.from(document.querySelectorAll({json.dumps(selector)}))"
        texts = f"{found}.filter(x => x.checkVisibility()).map(x => x.innerText ?? x.textContent)"
        return [" ".join(text.split()) for text in self.evaluate(texts)]

    def boxes(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        boxes = self.evaluate(f"Array.from({found}, x => x.getBoundingClientRect().toJSON())")
        return [box for box in boxes if box["width"] or box["height"]]

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def type(self, text):
        self.send("Input.insertText", text=text)

    def printed(self):
        """The text of each A4 page."""
        pdf = self.send("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]
        pages = pypdf.PdfReader(io.BytesIO(base64.b64decode(pdf))).pages
        return [" ".join(unicodedata.normalize("NFKC", x.extract_text()).split()) for x in pages]

    def click(self, selector):
        box = self.evaluate(
            f"{{ const element = document.querySelector({json.dumps(selector)});"
            " element.scrollIntoView({block: 'center'}); element.getBoundingClientRect().toJSON() }"
        )
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def press(self, key):
        named = {"Tab": (9, ""), "Enter": (13, "\r"), "Escape": (27, "")}
        code, text = named.get(key) or (ord(key) if key == " " else 0, key)
        for kind in ("keyDown", "keyUp"):
            self.send(
                "Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text
            )
