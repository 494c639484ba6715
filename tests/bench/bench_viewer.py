"""The viewer on a million samples and on ten million, and the exports beside perf script."""
import time
from pathlib import Path

from measure import WORK, cost, once, perf, result, sep, versus
from browser import Chromium

OURS, THEIRS = WORK / "flat-python.sep", WORK / "flat-python.data"
FILTER = """(() => {
    const start = performance.now();
    go({view: '%s', from: state.from + 100, to: data.slices - 100});
    document.body.getBoundingClientRect();
    return performance.now() - start;
})()"""

if not OURS.exists():
    raise SystemExit("this needs the recordings of `make bench TOPIC=report`")

peer = cost(perf(), "script", "-i", THEIRS, runs=3).wall
for form in ("perf-script", "folded", "pprof", "firefox", "callgrind"):
    versus(f"export a million samples as {form}",
           cost(sep.SEPCTL, "export", OURS, "--format", form, runs=3).wall, peer, 2,
           peer="perf script")

browser = Chromium()
for millions in (1, 10):
    recording, page = WORK / "long.sep", WORK / "long.html"
    once(Path(sep.SEPCTL).parent / "tests/bench/lengthen", OURS, recording, millions)
    writing = once(sep.SEPCTL, "html", recording, "--force", "-o", page).wall
    browser.send("Navigate", url="about:blank")
    start = time.perf_counter()
    browser.open(page)
    opening = time.perf_counter() - start
    filtering, slowest = max((browser.evaluate(FILTER % view), view) for view in
                             ("table", "top-down", "bottom-up", "callers", "flames", "source"))
    result(f"{millions} million samples: a page of {page.stat().st_size / 1e6:.0f} MB, written in "
           f"{writing:.2f} s",
           f"opens in {opening:.2f} s; filters in {filtering:.0f} ms ({slowest})",
           "1 s, 100 ms" if millions == 1 else "it opens",
           millions > 1 or (opening <= 1 and filtering <= 100))
    recording.unlink()
    page.unlink()
browser.close()
