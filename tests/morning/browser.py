"""Opens a report in a real browser."""

import json
import re
import shutil
from html import unescape

from tests.lab import require

# Added to a copy of the page, to say what the browser made of it.
PROBE = """<script>
const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
const box = (each) => each.getBoundingClientRect().toJSON();
onload = () => document.body.textContent = "FOUND" + JSON.stringify({
  ran: document.body.dataset.ran || null,
  foreign: all("body script, img, [onerror], [onmouseover]", (each) => each.outerHTML),
  links: all("[href], [src]", (each) => each.getAttribute("href")),
  quotes: all("pre", (each) => each.textContent),
  tips: all("#timeline .bar", (each) => each.title),
  pills: all("#outcomes .pill", (each) => each.textContent),
  bars: all("#timeline .bar", box),
  areas: all("#timeline polygon", box),
  cards: all("#timeline svg", box),
  first: document.body.firstElementChild.innerText,
  sweeps: all(".sweep tbody", (body) => [...body.rows].map((row) => [...row.cells].map((c) => c.innerText))),
  articles: all("article", box).length,
  dead_links: all("a", (each) => each.hash).filter((hash) => !document.querySelector(hash)),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
});
</script>"""


def browse(lab, page):
    """The page loses its content policy first, so that escaping alone has to hold."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    require(browser, "Chromium")
    copy, removed = re.subn(
        '<meta http-equiv="Content-Security-Policy"[^>]*>', PROBE.replace("\\", "\\\\"), page
    )
    assert removed == 1
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1200,900", "--no-proxy-server"]
    options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    options += [
        f"--user-data-dir={lab.root / 'profile'}",
        "--dump-dom",
        lab.write("probed.html", copy).as_uri(),
    ]
    result = lab.finish(lab.spawn([browser, *options]))
    found = re.search("<body[^>]*>FOUND(.*)</body>", result.out, re.DOTALL)
    assert found, result.err
    return json.loads(unescape(found[1]))
