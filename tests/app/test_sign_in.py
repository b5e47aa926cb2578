import pytest
from playwright.sync_api import expect

from app.ui.navigation import VIEWS
from benchmarks.browser import free_port, workbench
from curation.audit import access
from store import listings, queues
from tests.app.browser import curated_project, go, keys, press, read_item, settle, wait_until_saved
from tests.support import INSTRUCTIONS, goldsift


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = curated_project(tmp_path_factory.mktemp("team"), instructions=INSTRUCTIONS[:1])
    access.invite(project, "owner", "http://localhost", owner=True)
    with workbench(project.folder, "--sign-in") as address:
        yield project, address


def test_serving_beyond_loopback_is_refused_without_links(imported):
    done = goldsift("ui", "--project", imported.folder, "--host", "0.0.0.0", "--port", free_port(), check=False)
    assert done.returncode == 1
    assert "needs sign-in" in done.stderr


def test_only_a_standing_link_signs_in(served, visit):
    project, address = served
    link = goldsift("annotators", "add", "leaver", "--project", project.folder, "--url", address).stdout.strip()
    secret = link.partition("key=")[2]
    assert not any(secret.encode() in file.read_bytes() for file in project.folder.iterdir() if file.is_file())

    page = visit(f"{address}/trajectories?key=mistyped")
    expect(page.get_by_text("Sign-in needed")).to_be_visible()
    assert "Lyon" not in page.content()

    page.goto(link)
    read_item(page)
    assert secret not in page.url
    page.reload()
    read_item(page)

    access.revoke(project, "leaver")
    keys(page, "Enter")
    expect(page.get_by_text("no longer valid")).to_be_visible()
    assert not [review for review in queues.reviews(project) if review.annotator == "leaver"]


def test_an_annotator_gets_no_page_with_files_or_settings(served, visit):
    project, address = served
    page = visit(access.invite(project, "reader", address))
    expect(page.locator("h1")).to_have_text("Audit")
    allowed = ["Audit", "Disagreements", "Estimates", "Trajectories", "Leakage", "Tools"]
    assert [view.title for view in VIEWS.values() if view.for_annotators] == allowed
    expect(page.get_by_test_id("stSidebarNavLink")).to_have_count(len(allowed))
    for title in allowed:
        go(page, title)
        assert str(project.folder) not in page.content()
    page.goto(f"{address}/data")
    expect(page.locator("h1")).to_have_text("Audit")


def test_two_annotators_disagree_and_settle_it(served, visit):
    project, address = served
    queues.set_overlap_share(project, 1.0)
    for name, typed in (("first", "112"), ("second", "122")):
        page = visit(access.invite(project, name, address) + "&queue=Measure")
        assert read_item(page) == "trip"
        keys(page, *typed, "Enter")
        wait_until_saved(page)

    def kept():
        return listings.listing(project, "pairs").filter(tool_id="rail")["kept"].item()

    assert kept() is None
    go(page, "Estimates")
    expect(page.get_by_role("row", name="first and second").first).to_contain_text("0.40")
    go(page, "Disagreements")
    expect(page.get_by_text("second: not asked")).to_be_visible()
    press(page, "Needed")
    expect(page.get_by_text("Nothing to settle")).to_be_visible()
    assert kept() is True
    settle(page)
    press(page, "Undo last settlement")
    expect(page.get_by_text("second: not asked")).to_be_visible()
    assert kept() is None
