"""Headless Chromium, and a static site on loopback for it to visit."""

import contextlib
import http.server
import json
import os
import shutil
import threading
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from selenium import webdriver

WEB = Path(__file__).resolve().parents[1] / "build" / "web"

_ARGUMENTS = (
    "--headless=new",
    "--window-size=1280,1000",
    "--no-sandbox",  # containers seldom allow it, and only our own page is opened
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def open_browser(*arguments: str) -> Iterator[Any]:
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and chromedriver, "this needs chromium and chromedriver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for argument in (*_ARGUMENTS, *arguments):
        options.add_argument(argument)
    with (
        mock.patch.dict(os.environ, SE_AVOID_STATS="true", SE_OFFLINE="true", no_proxy="localhost,127.0.0.1"),
        webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver,
    ):
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        driver.execute_cdp_cmd("Browser.grantPermissions", {"permissions": permissions})
        driver.set_script_timeout(1200)
        executor: Any = driver.command_executor
        executor.client_config.timeout = 1200
        yield driver


def run_script(browser: Any, body: str, **values: object) -> Any:
    """Runs the body of an async function on the site's page, with `decisor` imported. A rejection is returned."""
    script = f"""
        const {{ {", ".join(values)} }} = JSON.parse(arguments[0]);
        const decisor = await import("/playground/js/index.js");
        const plain = ({{ name, code, message }}) => ({{ name, code, message }});
        return JSON.stringify(await (async () => {{ {body} }})().catch(plain) ?? null);
    """
    # As text, since WebDriver sorts an object's keys.
    return json.loads(browser.execute_script(script, json.dumps(values)))


class _Handler(http.server.SimpleHTTPRequestHandler):
    server: "Site"

    def translate_path(self, path: str) -> str:
        path = urllib.parse.unquote(urllib.parse.urlsplit(path).path)
        prefix = max((prefix for prefix in self.server.folders if path.startswith(prefix)), key=len)
        self.directory = str(self.server.folders[prefix])
        return super().translate_path(urllib.parse.quote(path[len(prefix) :]))

    def end_headers(self) -> None:
        if self.server.is_isolated:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def do_GET(self) -> None:
        self.server.visits.append(self.path)
        fault = self.server.faults.get(self.path.rpartition("/")[2])
        if isinstance(fault, dict):
            del self.server.faults[self.path.rpartition("/")[2]]
            self.send_response(429)
            for name, value in fault.items():
                self.send_header(name, value)
            self.end_headers()
        elif isinstance(fault, int):
            self.send_error(fault)
        elif fault:
            content = Path(self.translate_path(self.path)).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content[:-4] + b"junk")
        elif not os.path.exists(self.translate_path(self.path)):
            self.send_error(self.server.status_of_absent)
        else:
            super().do_GET()

    def log_message(self, *arguments: object) -> None:
        pass


class Site(http.server.ThreadingHTTPServer):
    """The static playground, and each of `folders` under its prefix. Each site is a new origin, with empty storage."""

    def __init__(self, folders: Mapping[str, Path], *, is_isolated: bool = True) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folders = {"/": WEB, **folders}
        self.is_isolated = is_isolated
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.visits: list[str] = []
        self.status_of_absent = 404
        # By file name: a status, "cut", "altered", or the headers of one 429.
        self.faults: dict[str, int | str | dict[str, str]] = {}

    def __enter__(self) -> "Site":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
