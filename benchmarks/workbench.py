"""How fast the workbench answers in a real browser, beside a Streamlit page with one button.

    python -m benchmarks.workbench [--project CURATED] [--large CURATED]

Without --project it curates toolbench-g3 first. Without --large it replicates that project's curated rows under
new ids until there are 213,610 instructions. It works on copies.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Page

from app.ui.launch import OPTIONS
from app.ui.navigation import VIEWS
from benchmarks.browser import GOLDSIFT, chromium, free_port, new_page, serving, workbench
from benchmarks.data import DATA
from store import sources
from store.project import Project

LARGE = 213_610
PRESSES = 30
PAUSE_MS = 450
ONE_BUTTON = """
import streamlit as st
st.session_state["presses"] = st.session_state.get("presses", 0) + st.button("Next", shortcut="Enter")
st.text(st.session_state["presses"])
"""
# Milliseconds from the next key press until a frame with other text in the element has been painted, and
# until nothing is being saved.
TIME_PRESS = """selector => {
  const text = () => document.querySelector(selector)?.textContent, before = text();
  const until = done => new Promise(go => {
    const look = () => done() ? setTimeout(go) : requestAnimationFrame(look);
    requestAnimationFrame(look);
  });
  window.timed = new Promise(resolve => window.addEventListener("keydown", async ({ timeStamp }) => {
    await until(() => text() && text() !== before);
    const painted = performance.now() - timeStamp;
    await until(() => (document.querySelector("[data-part=saving]")?.textContent ?? "All saved") === "All saved");
    resolve([painted, performance.now() - timeStamp]);
  }, { capture: true, once: true }));
}"""
# Milliseconds from a click in the sidebar until that page's script has ended and its last element is painted.
TIME_PAGE = """title => new Promise(resolve => {
  const start = performance.now(), all = selector => [...document.querySelectorAll(selector)];
  all("[data-testid=stSidebarNavLink]").find(link => link.textContent.endsWith(title)).click();
  const look = () => document.querySelector("h1")?.textContent === title
    && document.querySelector("[data-test-script-state=notRunning]")
    && !document.querySelector("[data-testid=stSkeleton], .gs-panel:empty, .gs-desk:not([data-item])")
    ? setTimeout(() => resolve(performance.now() - start)) : requestAnimationFrame(look);
  look();
})"""
PAGES = [view.title for name, view in VIEWS.items() if name not in ("training", "runs", "playground")]


def replicate(project: Project, size: int) -> None:
    ids = sources.instruction_ids(project)
    with project.write() as db:
        for copy, start in enumerate(range(len(ids), size, len(ids))):
            for table in ("instructions", "assessments", "verdicts", "trajectories"):
                key = "id" if table == "instructions" else "instruction_id"
                db.execute(
                    f"""INSERT INTO {table} SELECT * REPLACE ('~{copy:03}-' || {key} AS {key}) FROM {table}
                    WHERE live AND {key} <= ? ORDER BY {key}""",
                    [ids[: size - start][-1]],
                )


def time_presses(page: Page, selector: str) -> tuple[float, float]:
    """The medians until painted and until saved, in milliseconds."""
    page.wait_for_selector(selector)
    times = []
    for _ in range(PRESSES):
        page.wait_for_timeout(PAUSE_MS)
        page.evaluate(TIME_PRESS, selector)
        page.keyboard.press("Enter")
        times.append(page.evaluate("window.timed"))
    painted, saved = zip(*times, strict=True)
    return statistics.median(painted), statistics.median(saved)


def time_one_button(browser: Browser, script: Path) -> float:
    script.write_text(ONE_BUTTON)
    port = free_port()
    # The workbench's own server options, so that only the page differs.
    options = OPTIONS | {"server.address": "127.0.0.1", "server.port": port, "server.headless": True}
    flags = [f"--{name}={value}" for name, value in options.items() if not name.startswith("theme")]
    with serving([sys.executable, "-m", "streamlit", "run", str(script), *flags], port) as address:
        page = new_page(browser)
        page.goto(address)
        painted, _ = time_presses(page, "[data-testid=stText]")
        page.close()
        return painted


def time_workbench(browser: Browser, folder: Path) -> tuple[tuple[float, float], dict[str, float], dict[str, float]]:
    """Key presses in the Fix queue; each page on its first visit; each page again after new decisions."""
    with workbench(folder) as address:
        page = new_page(browser)
        page.goto(f"{address}/data")
        page.get_by_role("button", name="Curate", exact=True).wait_for()
        first = {title: page.evaluate(TIME_PAGE, title) for title in PAGES}
        page.evaluate(TIME_PAGE, "Audit")
        presses = time_presses(page, "[data-part=head] .gs-row")
        again = {title: page.evaluate(TIME_PAGE, title) for title in PAGES}
        page.close()
        return presses, first, again


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path)
    parser.add_argument("--large", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, chromium() as browser:
        small, large = Path(temporary, "small"), Path(temporary, "large")
        if given.project:
            shutil.copytree(given.project, small)
        else:
            subprocess.run([*GOLDSIFT, "run", DATA / "toolbench-g3", "--project", small], check=True, stdout=sys.stderr)
        shutil.copytree(given.large or small, large)
        if not given.large:
            replicate(Project(large), LARGE)
        sizes = [f"{len(sources.instruction_ids(Project(folder))):,}" for folder in (small, large)]
        baseline = time_one_button(browser, Path(temporary, "one_button.py"))
        results = [time_workbench(browser, folder) for folder in (small, large)]

    print(f"| Key press, median of {PRESSES} | Next item painted | Against one button | Saved |\n|---|---|---|---|")
    print(f"| One-button Streamlit page | {baseline:.0f} ms | 1.00× | |")
    for size, ((painted, saved), _, _) in zip(sizes, results, strict=True):
        print(f"| Audit, {size} instructions | {painted:.0f} ms | {painted / baseline:.2f}× | {saved:.0f} ms |")
    columns = [f"{size}: {visit}" for size in sizes for visit in ("first visit", "after new decisions")]
    print(f"\n| Seconds to open | {' | '.join(columns)} |\n|---|---|---|---|---|")
    for title in PAGES:
        times = [f"{visits[title] / 1000:.2f}" for _, *both in results for visits in both]
        print(f"| {title} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
