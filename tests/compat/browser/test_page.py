"""The page of `llmtape review --html`, in headless Chromium."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

from tests.commands.world import change_everything, use

HOSTILE = '<script>document.title="ran"</script><img src="http://127.0.0.1:9/x"></details>'


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    yield driver
    driver.quit()


@pytest.fixture(params=[1280, 360], ids=["laptop", "phone"])
def browser(chromium, request):
    size = {"width": request.param, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    chromium.get("about:blank")
    chromium.get_log("performance")
    chromium.width = request.param
    yield chromium
    assert chromium.get_log("browser") == []


def opened(browser, world):
    page = world.folder / "page.html"
    world.review("--html", page)
    browser.get(page.as_uri())
    return page


def one(browser, selector):
    return browser.find_element("css selector", selector)


def click(browser, selector):
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", one(browser, selector))
    one(browser, selector).click()


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def titles(browser, selector=".entry"):
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter(each => each.checkVisibility())
        .map(each => each.querySelector("bdi").textContent)"""
    return browser.execute_script(script, selector)


def shows(browser, *expected, selector=".entry"):
    """A link takes effect a moment after its click."""
    WebDriverWait(browser, 10, 0.05).until(
        lambda _: sorted(titles(browser, selector)) == [*expected]
    )


def reopen(browser):
    """As someone does who was sent the link."""
    address = browser.current_url
    browser.get("about:blank")
    browser.get(address)


def test_by_mouse_each_filter_and_each_entry_has_a_link(world, browser):
    world.record({"Other": ["One"]}, tape="shop/other")
    change_everything(world)
    world.record({"Other": ["one"]}, tape="shop/other")
    opened(browser, world)
    assert one(browser, "h1").text == "8 of 31 conversations behave differently"
    assert len(titles(browser)) == 31

    one(browser, "[name=kind]").send_keys("More")  # The driver's click on an option is no real one.
    shows(browser, "fewer", "more")
    reopen(browser)
    shows(browser, "fewer", "more")
    assert one(browser, "output").text == "2 of 31 shown"

    click(browser, "#clear")
    WebDriverWait(browser, 10).until(lambda _: len(titles(browser)) == 31)
    assert one(browser, "label:has(:checked)").text == "All 31"
    click(browser, "label:has([value=reworded])")
    click(browser, "button[value=all]")
    shows(browser, "Other", "wording", selector=".entry[open]")
    click(browser, "table a")
    shows(browser, "Other")
    assert one(browser, "[name=tape]").get_attribute("value") == "shop/other"

    click(browser, ".entry:not([hidden]) .source a")
    reopen(browser)
    shows(browser, "Other", selector=".entry[open]")
    top = 'return document.querySelector(".entry[open]").getBoundingClientRect().y'
    assert 0 <= browser.execute_script(top) < 800

    for _ in range(2):  # The second time, the address stays as it is.
        click(browser, "#behaviour a")
        shows(browser, "argument")
        assert browser.execute_script("return document.activeElement.tagName") == "SUMMARY"


def test_by_keyboard_one_conversation_is_found_and_read(world, browser):
    change_everything(world)
    opened(browser, world)
    press(browser, Keys.TAB, Keys.TAB, Keys.ENTER)  # the first change of the overview
    shows(browser, "argument")
    press(browser, Keys.ENTER)
    shows(browser, "argument", selector=".entry[open]")

    press(browser, "/", Keys.TAB, Keys.TAB, Keys.TAB, Keys.ARROW_RIGHT)
    assert len(titles(browser)) == 8
    press(browser, Keys.ARROW_LEFT, "/", "AT  stop 17.")
    shows(browser, "Where is order 17?")
    press(browser, *[Keys.TAB] * 7, Keys.ENTER, Keys.TAB, Keys.ENTER)
    text = one(browser, ".entry:not([hidden])").text
    assert "Be brief and kind." in text and "refund(order=17)" in text and "At stop 17." in text


def test_it_loads_nothing_and_a_prompt_stays_text(world, browser):
    tape = "\"' onclick=x <b>"
    world.record({HOSTILE: ["One"], "b": [use("refund"), "Two"]}, tape=tape)
    world.commit()
    plans = {HOSTILE: [HOSTILE], "b": [use(HOSTILE, **{HOSTILE: 1}), "Two"]}
    world.record(plans, tape=tape, system=HOSTILE, model=HOSTILE)
    page = opened(browser, world)
    assert browser.title == "llmtape review"
    assert browser.find_elements("css selector", "script:not(main > :last-child), img") == []
    assert one(browser, "main").text.count(HOSTILE) >= 5
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")}
    assert {url for url in asked if not url.startswith(("data:", "chrome"))} == {page.as_uri()}


def test_it_fits_the_window_and_cost_is_in_view(world, browser):
    long = "x" * 400
    plans = {long: ([f"{long} will"], [f"{long} may"]), "b": ([f'{{"{long}": 1}}'], ["{}"])}
    world.change(plans, model="gpt-4.1", system=long)
    opened(browser, world)
    assert one(browser, "#cost").rect["y"] < 800 and "$" in one(browser, "#cost").text
    wide = """document.querySelectorAll("details").forEach(each => each.open = true);
        document.querySelectorAll(".entry").forEach(e => e.style.contentVisibility = "visible");
        return [...document.querySelectorAll("main *")]
            .filter(each => each.getBoundingClientRect().right > innerWidth).length"""
    assert browser.execute_script(wide) == 0
    sums = """return [...document.querySelectorAll(":is(#cost, td) .whole")]
        .map(each => each.getClientRects().length)"""
    assert set(browser.execute_script(sums)) == {1}  # None wraps.
    old, new = (one(browser, f"[data-side={side}]").rect for side in ("old", "new"))
    assert (old["y"] == new["y"]) == (browser.width > 1000)  # side by side, where there is room


def test_it_follows_the_dark_scheme(world, browser):
    world.change({"a": (["yes"], ["no"])})
    opened(browser, world)

    def brightness(scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        color = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").partition(",")[0])

    assert brightness("dark") < 50 and brightness("light") > 200


def test_with_no_script_all_can_still_be_read(world, browser):
    change_everything(world)
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        opened(browser, world)
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert not one(browser, "form").is_displayed() and len(titles(browser)) == 30
    click(browser, ".entry summary")
    assert "amount=25" in one(browser, ".entry [data-side=new]").text
