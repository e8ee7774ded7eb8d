"""The system's own Firefox, driven over WebDriver BiDi. Playwright drives only its patched builds."""

import json
import re
import shutil
import subprocess

import pytest
from websockets.sync.client import connect


class Firefox:
    """One tab. Its downloads go to the folder `downloads`."""

    def __init__(self, socket, downloads):
        self.socket, self.downloads, self.events = socket, downloads, []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["browsingContext.downloadEnd", "log.entryAdded"])
        allowed = {"type": "allowed", "destinationFolder": str(downloads)}
        self.call("browser.setDownloadBehavior", downloadBehavior=allowed)
        self.tab = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (answer := json.loads(self.socket.recv(timeout=60)))["type"] == "event":
            self.events.append(answer)
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, path):
        self.call("browsingContext.navigate", context=self.tab, url=path.as_uri(), wait="complete")

    def evaluate(self, expression):
        """Return the text, number or truth that the expression gives or promises."""
        target = {"context": self.tab}
        found = self.call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True, userActivation=True
        )
        assert found["type"] == "success", found
        return found["result"].get("value")

    def wait_for(self, selector):
        self.evaluate(
            "new Promise(function look(done) {"
            f"document.querySelector({selector!r}) ? done() : setTimeout(look, 50, done) }})"
        )

    def download(self, selector):
        self.evaluate(f"document.querySelector({selector!r}).click()")
        while not any(event["method"].endswith("downloadEnd") for event in self.events):
            self.events.append(json.loads(self.socket.recv(timeout=60)))
        return next(self.downloads.iterdir())

    @property
    def errors(self):
        return [event["params"]["text"] for event in self.events if event["params"].get("level") == "error"]


@pytest.fixture
def firefox(tmp_path):
    executable = (
        shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("firefox is not on PATH")
    )
    for name in ("profile", "downloads"):
        (tmp_path / name).mkdir()
    command = [executable, "--headless", "--profile", tmp_path / "profile", "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket, tmp_path / "downloads")
        finally:
            process.terminate()
