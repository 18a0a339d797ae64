"""`hawkeye report`. The slow tests open it in Chromium."""

import json
import re
import subprocess
from html.parser import HTMLParser

import pytest
from affine import attempt, kernel, write_op
from cluster import install
from conftest import Hawkeye
from model_server import ModelServer, call

MARKUP = "</script><!--<img src=x onerror=alert(1)> {{data}} &amp;"
OPEN_EVERY_FOLD = """
for (let fold; (fold = document.querySelector("details:not([open])")); ) {
  fold.open = true;
  fold.dispatchEvent(new Event("toggle"));
}
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if data.strip() and self.tags:
            self.texts.setdefault(self.tags[-1], []).append(data)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """A run with markup in the model's text, its note, its source and the compiler's output."""
    hawkeye = Hawkeye(tmp_path_factory.mktemp("report"))
    script = [
        attempt(f"#error {MARKUP}\n", note=MARKUP),
        MARKUP,
        attempt(kernel(passes=30)),
        [call("edit_kernel", old="kPasses = 30", new="kPasses = 1"), call("evaluate")],
    ]
    with ModelServer(script) as server:
        flags = ["--arch", "cpu", "--baseline", "eager", "--no-library", "--prices", "3,15"]
        op = write_op(hawkeye.folder)
        hawkeye.run = hawkeye(
            "optimize", op, *flags, *server.flags(), "--out", "run", "--json", expect=0
        ).json
    return hawkeye


def test_is_one_file_in_which_text_stays_data(ran):
    assert ran("report", "run", expect=0).stdout == "run/report.html\n"
    page = Page((ran.folder / "run/report.html").read_text())
    assert page.tags.count("script") == 2 and "img" not in page.tags and not page.links
    (run,) = json.loads(page.texts["script"][0])
    assert run["candidates"][0]["note"] == MARKUP
    assert run["candidates"][run["best"] - 1]["verdict"]["time_us"] == ran.run["best"]["time_us"]


def test_what_is_not_a_run_is_refused(hawkeye):
    assert "is not a run" in hawkeye("report", ".", expect=2).stderr


def in_chromium(hawkeye, *runs):
    """The page as drawn, with every fold open."""
    install({"chromium": "chromium"})
    hawkeye("report", *runs, "--out", "page.html", expect=0)
    html = (hawkeye.folder / "page.html").read_text()
    opener = re.search('<script type="module"[^>]*>', html)[0] + OPEN_EVERY_FOLD + "</script>"
    file = hawkeye.write("page.html", html.replace("</body>", opener + "</body>"))
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={hawkeye.folder}/profile",
        *offline,
    ]
    done = subprocess.run(
        [*browser, "--enable-logging=stderr", "--dump-dom", file.as_uri()],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "CONSOLE" not in done.stderr, done.stderr
    assert not re.search(r"NaN[^ ]|>undefined|undefined<|\[object", done.stdout.split("</main>")[0])
    return Page(done.stdout)


@pytest.mark.slow
def test_a_browser_draws_every_section(ran):
    page = in_chromium(ran, "run")
    assert page.texts["h2"] == [
        "Speed-up by turn",
        "Roofline",
        "Scorecard over time",
        "Candidates",
        "Conversations",
        "Cost",
        "Op",
    ]
    assert page.tags.count("svg") == 2 and page.tags.count("circle") == 4
    assert "- constexpr int kPasses = 30;\n" in page.texts["del"]
    assert "+ constexpr int kPasses = 1;\n" in page.texts["ins"]
    assert MARKUP in page.texts["pre"] and "img" not in page.tags
    assert f"{ran.run['best']['speedup']:.2f}×" in page.texts["b"]  # noqa: RUF001


@pytest.mark.slow
def test_a_browser_compares_runs_even_one_that_has_only_begun(ran):
    started = (ran.folder / "run/events.jsonl").read_text().split("\n")[0]
    ran.write("begun/events.jsonl", started + "\n")
    page = in_chromium(ran, "run", "begun")
    assert page.texts["h1"] == ["2 runs", "affine for cpu", "affine for cpu"]
