"""The page, in headless Chromium."""

import math
import re

import pytest
from playwright.sync_api import expect

from tests.service.support import SEVEN, in_base64, start_server, wait_until, written
from tests.support import DATA, SAMPLES, encode

pytestmark = pytest.mark.slow

SEVEN_STROKE = [(0.3, 0.25), (0.7, 0.25), (0.45, 0.8)]
TWO = [[(0.05, 0.22), (0.25, 0.03), (0.65, 0), (0.92, 0.2), (0.8, 0.5), (0.05, 1), (1, 0.98)]]
ZERO = [[(0.5 + 0.48 * math.sin(turn * math.pi / 8), 0.5 - 0.5 * math.cos(turn * math.pi / 8)) for turn in range(17)]]
FOUR = [[(0.25, 0), (0, 0.62), (1, 0.6)], [(0.78, 0.1), (0.74, 1)]]
HEIC = next(DATA.rglob("*.heic"))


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


def swipe(page, points):
    screen = page.context.new_cdp_session(page)
    first, *rest = on_pad(page, points)
    for kind, touches in [("touchStart", [first]), *(("touchMove", [point]) for point in rest), ("touchEnd", [])]:
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})


def until_true(page, expression):
    """Playwright's own waiting evaluates text, which the page's security policy forbids."""
    wait_until(lambda: page.evaluate(f"Boolean({expression})"))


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
    page.locator("#digits").select_option("1")
    expect(page.locator("#warnings li")).to_contain_text("several digits side by side")
    page.locator("#digits").select_option("row")
    expect(page.locator("#answer")).to_have_text("2077")
    expect(page.locator("#boxes div")).to_have_count(4)
    page.locator("#model").select_option("capsnet-mnist")
    expect(page.locator("#digits")).to_have_value("row")


def test_the_default_reads_whatever_is_there(open_page, load):
    page = open_page()
    page.set_input_files("#file", SAMPLES / "number.png")
    expect(page.locator("#answer")).to_have_text(load("digits").predict(SAMPLES / "number.png", "number").text)
    expect(page.locator("#warnings li")).to_have_count(0)
    page.set_input_files("#file", SAMPLES / "overlap.png")
    expect(page.locator("#answer")).to_have_text(re.compile("3 and 4|4 and 3"))
    for place, strokes in enumerate([TWO, ZERO, TWO, FOUR]):
        for stroke in strokes:
            draw(page, [(0.05 + 0.23 * place + 0.16 * x, 0.33 + 0.32 * y) for x, y in stroke])
    expect(page.locator("#answer")).to_have_text("2024")


def test_a_model_says_what_it_does_not_read(open_page):
    page = open_page()
    page.set_input_files("#file", SAMPLES / "overlap.png")
    page.locator("#digits").select_option("2")
    page.locator("#model").select_option("capsnet-mnist")
    expect(page.get_by_role("alert")).to_contain_text("but not overlapping pairs")
    expect(page.locator("#answer")).to_be_empty()
    expect(page.get_by_role("button", name="Try again")).to_be_hidden()
    page.locator("#digits").select_option("auto")
    page.set_input_files("#file", SAMPLES / "seven.png")
    expect(page.locator("#answer")).to_have_text("7")
    expect(page.locator("#warnings li")).to_have_count(0)


@pytest.mark.parametrize(
    "event", ['new DragEvent("drop", { dataTransfer })', 'new ClipboardEvent("paste", { clipboardData: dataTransfer })']
)
def test_a_dropped_or_pasted_photo(open_page, event):
    page = open_page()
    script = f"""(text) => {{
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], "seven.png"));
        document.dispatchEvent({event});
    }}"""
    page.evaluate(script, in_base64(SEVEN))
    expect(page.locator("#answer")).to_have_text("7")


def test_a_heic_photo_is_read_though_the_browser_cannot_show_it(open_page, load):
    page = open_page()
    page.set_input_files("#file", HEIC)
    expect(page.locator("#answer")).to_have_text(load("digits").predict(HEIC).labels[0])


def test_clearing_at_once_leaves_no_answer(open_page):
    page, asked = open_page(), []
    page.on("request", lambda request: "predict" in request.url and asked.append(request))
    page.evaluate("""() => {
        const toBlob = HTMLCanvasElement.prototype.toBlob;
        HTMLCanvasElement.prototype.toBlob = function (done) {
            toBlob.call(this, (blob) => (window.late = () => done(blob)));
        };
    }""")
    draw(page, SEVEN_STROKE)
    page.get_by_role("button", name="Clear").click()
    until_true(page, "window.late")
    page.evaluate("async () => { late(); await fetch('livez'); }")
    assert asked == []
    expect(page.locator("#answer")).to_be_empty()


def test_a_hung_request_shows_progress_then_times_out_and_is_retried(open_page):
    page = open_page()
    page.clock.install()
    page.route("**/predict*", lambda route: None, times=1)
    with page.expect_request("**/predict*"):
        choose(page, "seven.png", SEVEN)
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_contain_text("did not answer within 30 seconds")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#answer")).to_have_text("7")
    expect(page.get_by_role("progressbar")).to_be_hidden()


@pytest.mark.parametrize(("width", "height"), [(375, 553), (844, 340), (568, 320)])
def test_the_pad_and_the_answer_share_a_small_screen(open_page, width, height):
    page = open_page(viewport={"width": width, "height": height}, has_touch=True, is_mobile=True)
    swipe(page, SEVEN_STROKE)
    expect(page.locator("#answer")).to_have_text("7")
    for part in ("#pad", "#clear", "#answer", "#detail"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.locator("#clear").tap()
    expect(page.locator("#answer")).to_be_empty()


def test_a_finger_draws_after_a_photo(open_page):
    page = open_page(viewport={"width": 375, "height": 553}, has_touch=True, is_mobile=True)
    choose(page, "year.png", encode(written("2077")))
    expect(page.locator("#answer")).to_have_text("2077")
    swipe(page, SEVEN_STROKE)
    expect(page.locator("#answer")).to_have_text("7")


def test_the_keyboard_alone(open_page):
    page = open_page()
    moves = ["ArrowUp"] * 6 + ["Space"] + ["ArrowDown"] * 12 + ["Space"]
    for key in ["Tab"] * (page.locator("nav a").count() + 1) + moves:
        page.keyboard.press(key)
    expect(page.locator("#answer")).to_have_text("1")
    page.keyboard.press("Delete")
    expect(page.locator("#answer")).to_be_empty()


def test_a_finger_on_a_small_phone(open_page):
    page = open_page(viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    swipe(page, SEVEN_STROKE)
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
        page.get_by_role("link", name="Metrics").click()
        expect(page.locator("#exposition")).to_contain_text("capsserve_requests_total")
        page.get_by_text("POST /v1/predict").click()
        expect(page.locator("#options").get_by_role("row", name="min_confidence")).to_contain_text(
            "low_confidence warning"
        )
        with page.expect_download() as saved:
            page.get_by_role("button", name="Save as OpenAPI").click()
        assert '\n  "openapi": "3.1.0"' in saved.value.path().read_text()

        page = open_page(server.url)
        page.get_by_role("navigation").get_by_role("link", name="API").click()
        page.wait_for_url("**/docs")
        page.get_by_label("API key").fill("the-test-key")
        page.keyboard.press("Enter")
        expect(page.locator("#example")).to_contain_text("Authorization: Bearer KEY")
