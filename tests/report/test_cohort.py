import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from fcmseg.report.cohort import render_report
from fcmseg.report.cohort_measures import Entry, outliers
from fcmseg.report.cohort_methods import methods
from tests.report.browser import chromium

SETTINGS = {"job": "brain", "version": "1.0", "random_state": 0}
ODD_NAME = "<img src=x onerror=document.title=1>\"'&#?% é"
NAMES = "[...document.querySelectorAll('tbody tr:not([hidden])')].map(r => r.cells[1].textContent)"


def entry(name, total=1500.0, csf=0.15, dice=0.9, warnings=()):
    shares = {"CSF": csf, "Grey matter": 0.65 - csf, "White matter": 0.35}
    classes = [
        {"name": tissue, "color": "#0072B2", "size": share * total, "share": share}
        for tissue, share in shares.items()
    ]
    result = {"unit": "mL", "total": total, "classes": classes, "scores": {"mean_dice": dice}}
    result |= {"warnings": list(warnings), "contrast": ["t1"], "whole_head": False}
    return Entry(name, result, None, 1.0, f"{name}_qc.png", SETTINGS)


def usual(count):
    totals = np.linspace(1200, 1800, count).tolist()
    return [entry(f"case{number}", total) for number, total in enumerate(totals)]


def test_outliers_come_most_unusual_first_with_their_reasons():
    odd = [entry("wet", csf=0.2), entry("poor", dice=0.2), entry("good", dice=0.99)]
    found = outliers([*usual(20), *odd, entry("trifle", csf=0.151)])
    assert list(found) == ["poor", "wet"]
    assert "CSF share: 20.0% (median 15.0%)" in found["wet"]


def test_a_handful_of_cases_has_no_outliers():
    assert outliers([*usual(3), entry("half", total=100.0)]) == {}


def test_methods_tell_what_was_done_to_which_cases():
    raw = replace(entry("raw"), settings=SETTINGS | {"bias": False})
    first, second = methods([*usual(2), raw])
    assert first.startswith("2 cases were")
    assert "bias field" in first
    assert "bias field" not in second
    assert "bias = False" in second


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    folder = tmp_path_factory.mktemp("report")
    failed = Entry("broken", None, "</script><script>document.title=2</script>", None, None, {})
    entries = [*usual(997), entry("doubt", warnings=["<b>hm"]), entry(ODD_NAME, 99.0), failed]
    PIL.Image.new("L", (30, 20)).save(folder / "picture.png")
    for one in entries[:-1]:
        (folder / one.picture).hardlink_to(folder / "picture.png")
    (folder / "report.html").write_text(render_report(entries, outliers(entries)), encoding="utf-8")
    with chromium(folder / "profile") as page:
        yield page, folder / "report.html"


@pytest.fixture
def page(browser):
    page, report = browser
    page.open(report)
    yield page
    assert not page.seen("Runtime.exceptionThrown")


def test_what_needs_a_look_comes_first_and_names_stay_text(page):
    assert page.evaluate(NAMES)[:4] == ["broken", ODD_NAME, "doubt", "case0"]
    assert page.evaluate("document.title") == "fcmseg: 1,000 cases, 1 failed"
    assert "</script>" in page.evaluate("document.querySelector('#attention').textContent")


def test_it_loads_only_nearby_pictures_and_nothing_from_a_network(page):
    page.evaluate("document.querySelector('tbody img').scrollIntoView()")
    page.evaluate("document.querySelector('tbody img').decode()")
    urls = [event["request"]["url"] for event in page.seen("Network.requestWillBeSent")]
    assert all(url.startswith(("file:", "data:")) for url in urls)
    assert 1 < len(urls) < 200


def test_columns_sort_as_numbers_with_empty_cells_last(page):
    click = "document.querySelectorAll('th')[3].querySelector('button').click();"
    rising, falling = page.evaluate(click + NAMES), page.evaluate(click + NAMES)
    assert (*rising[:2], rising[-1]) == (ODD_NAME, "case0", "broken")
    assert falling[:1] + falling[-2:] == ["case996", ODD_NAME, "broken"]


def test_the_viewer_steps_through_the_filtered_cases(page):
    page.evaluate("document.querySelector('#filter').focus()")
    page.call("Input.insertText", text="case99")
    assert page.evaluate(NAMES) == ["case99", *(f"case99{digit}" for digit in range(7))]
    page.evaluate("document.querySelector('tbody tr:not([hidden]) img').click()")
    page.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert page.evaluate("document.querySelector('dialog[open] b').textContent") == "case990"
    assert page.evaluate("viewer.querySelector('img').src").endswith("/case990_qc.png")


def test_rounding_errors_are_not_drawn_as_a_spread():
    page = render_report([entry(f"case{n}", 1500.5 + n * 1e-6) for n in range(8)], {})
    assert "<span>1,485.5</span><span>1,515.5</span>" in page
