"""The page, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.service.support import SEVEN, in_base64, start_server, written
from tests.support import SAMPLES, encode

pytestmark = pytest.mark.slow

SEVEN_STROKE = [(0.3, 0.25), (0.7, 0.25), (0.45, 0.8)]


def on_pad(page, points):
    box = page.locator("#pad").bounding_box()
    return [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in points]


def draw(page, points):
    first, *rest = on_pad(page, points)
    page.mouse.move(**first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(**point)
    page.mouse.up()


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": content})


def test_drawing_and_clearing(open_page):
    page = open_page()
    draw(page, SEVEN_STROKE)
    expect(page.locator("#answer")).to_have_text("7")
    expect(page.locator("#scores tr")).to_have_count(10)
    expect(page.locator("#scores .chosen th")).to_have_text("7")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#evidence")).to_be_hidden()
    expect(page.locator("#boxes div")).to_have_count(0)


def test_two_digits_are_pulled_apart(open_page):
    page = open_page()
    page.set_input_files("#file", SAMPLES / "overlap.png")
    for name in ("Model input", "The 3 alone", "The 4 alone"):
        expect(page.get_by_role("img", name=name)).to_be_visible()


def test_a_row(open_page):
    page = open_page()
    choose(page, "year.png", encode(written("2077")))
    expect(page.locator("#warnings li")).to_have_count(1)
    page.locator("#digits").select_option("row")
    expect(page.locator("#answer")).to_have_text("2077")
    expect(page.locator("#boxes div")).to_have_count(4)
    page.locator("#model").select_option("capsnet-mnist")
    expect(page.locator("#digits")).to_have_value("row")


def test_a_dropped_photo(open_page):
    page = open_page()
    script = """(text) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], "seven.png"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(script, in_base64(SEVEN))
    expect(page.locator("#answer")).to_have_text("7")


def test_the_keyboard_alone(open_page):
    page = open_page()
    moves = ["ArrowUp"] * 6 + ["Space"] + ["ArrowDown"] * 12 + ["Space"]
    for key in ["Tab", *moves]:
        page.keyboard.press(key)
    expect(page.locator("#answer")).to_have_text("1")
    page.keyboard.press("Delete")
    expect(page.locator("#answer")).to_be_empty()


def test_a_finger_on_a_small_phone(open_page):
    page = open_page(viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    screen = page.context.new_cdp_session(page)
    first, *rest = on_pad(page, SEVEN_STROKE)
    for kind, points in [("touchStart", [first]), *(("touchMove", [point]) for point in rest), ("touchEnd", [])]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#answer")).to_have_text("7")
    expect(page.locator("#answer")).to_be_in_viewport()
    page.locator("#digits").select_option("row")
    choose(page, "long.png", encode(written("2077" * 5)))
    expect(page.locator("#boxes div")).to_have_count(20)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_errors_are_shown_as_text(open_page):
    page = open_page()
    choose(page, "<img src=x>.png", b"hello")
    expect(page.get_by_role("alert")).to_contain_text("<img src=x>.png is not an image")
    page.context.set_offline(True)
    choose(page, "seven.png", SEVEN)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_the_page_asks_for_the_api_key(open_page):
    with start_server(api_key="the-test-key") as server:
        page = open_page(server.url)
        choose(page, "seven.png", SEVEN)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        page.get_by_label("API key").fill("the-test-key")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_have_text("7")
