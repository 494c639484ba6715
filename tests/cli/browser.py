"""A page of the viewer in a headless browser, opened as a file, in a window 1,024 pixels wide."""
import base64
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from sep import wait_until

ENTER, ESCAPE, TAB, SHIFT, END, HOME = "\ue007", "\ue00c", "\ue004", "\ue008", "\ue010", "\ue011"
LEFT, UP, RIGHT, DOWN, BACKSPACE = "\ue012", "\ue013", "\ue014", "\ue015", "\ue003"


class Browser:
    """`send` takes WebDriver's commands by the names that Firefox gives them."""

    def evaluate(self, expression, *arguments):
        return self.send("ExecuteScript", script=f"return {expression}", args=arguments)

    def open(self, path, state=""):
        self.send("Navigate", url="about:blank")
        self.send("Navigate", url=f"{Path(path).resolve().as_uri()}#{state}")
        wait_until(lambda: self.evaluate("!document.body.hasAttribute('aria-busy')"))
        assert self.evaluate("document.body.dataset.shown"), self.text()
        self.evaluate("addEventListener('error', ({message}) => document.body.dataset.fault = "
                      "message)")

    def checked(self, expression, *arguments):
        """Evaluates, and fails if the page has thrown an error."""
        fault, value = self.evaluate(f"[document.body.dataset.fault, {expression}]", *arguments)
        assert not fault
        return value

    def text(self, selector="#view"):
        return self.checked("document.querySelector(arguments[0]).textContent", selector)

    def rows(self, selector="#view tbody tr"):
        return self.checked("[...document.querySelectorAll(arguments[0])].map(row =>"
                            " [...row.cells].map(cell => cell.textContent.trim()))", selector)

    def focused(self):
        return self.checked("[...document.activeElement.cells].map(c => c.textContent.trim())")

    def act(self, kind, actions):
        self.send("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def press(self, *keys, holding=""):
        strokes = [(way, key) for key in "".join(keys) for way in ("keyDown", "keyUp")]
        strokes = [("keyDown", holding), *strokes, ("keyUp", holding)] if holding else strokes
        self.act("key", [{"type": way, "value": key} for way, key in strokes])

    def drag(self, selector, start, end):
        """From one fraction of the element's width to another."""
        box = self.evaluate("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()",
                            selector)
        first, last = ({"type": "pointerMove", "x": int(box["x"] + at * box["width"]),
                        "y": int(box["y"] + 8), "duration": 0} for at in (start, end))
        self.act("pointer", [first, {"type": "pointerDown", "button": 0}, last,
                             {"type": "pointerUp", "button": 0}])

    def click(self, selector):
        self.drag(selector, 0.5, 0.5)

    def choose(self, menu, name):
        self.evaluate("(menu => (menu.value = arguments[1], menu.dispatchEvent(new Event('change'))"
                      "))(document.getElementsByName(arguments[0])[0])", menu, name)

    def after(self, event, action):
        """Returns once the page has dealt with the event."""
        self.evaluate("(delete document.body.dataset.seen, addEventListener(arguments[0],"
                      " () => document.body.dataset.seen = 1, {once: true}))", event)
        action()
        wait_until(lambda: self.evaluate("document.body.dataset.seen"))

    def back(self):
        self.after("popstate", lambda: self.evaluate("history.back()"))

    def resize(self, width=1024, height=850):
        self.send("SetWindowRect", width=width, height=height)

    def photograph(self, path):
        Path(path).write_bytes(base64.b64decode(self.send("TakeScreenshot", full=False)))


class Chromium(Browser):
    PROGRAM = "chromedriver"
    QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
             "--disable-background-networking", "--disable-component-update",
             "--disable-ipc-flooding-protection", "--disable-dev-shm-usage",
             "--host-resolver-rules=MAP * ~NOTFOUND"]
    COMMANDS = {"Navigate": "get", "ExecuteScript": "w3cExecuteScript", "PerformActions": "actions",
                "SetWindowRect": "setWindowRect", "TakeScreenshot": "screenshot"}

    def __init__(self):
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in self.QUIET + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(shutil.which(self.PROGRAM)), options=options)
        self.resize()

    def send(self, command, **parameters):
        return self.driver.execute(self.COMMANDS[command], parameters)["value"]

    def close(self):
        self.driver.quit()


class Firefox(Browser):
    """Debian has no geckodriver, so this speaks Marionette: "LENGTH:JSON" on a local socket."""
    PROGRAM = "firefox-esr"
    QUIET = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
             "network.captive-portal-service.enabled": False,
             "network.connectivity-service.enabled": False,
             "dom.ipc.processPrelaunch.enabled": False, "fission.autostart": False}

    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        home = Path(self.profile.name)
        (home / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                              for name, value in self.QUIET.items()))
        self.process = subprocess.Popen(
            [self.PROGRAM, "--headless", "--marionette", "--no-remote", "--profile", home],
            env={"PATH": os.environ["PATH"], "HOME": str(home)},
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            port = home / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text())
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection:
                self.stream = connection.makefile("rwb")
            self.receive()
            self.send("NewSession")
            self.resize()
        except BaseException:
            self.close()
            raise

    def receive(self):
        length = b""
        while (digit := self.stream.read(1)).isdigit():
            length += digit
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result.get("value")

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.profile.cleanup()
