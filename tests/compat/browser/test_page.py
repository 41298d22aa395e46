"""The page of `llmtape review --html`, in headless Chromium."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.commands.world import change_everything

HOSTILE = '<script>document.title="ran"</script><img src="http://127.0.0.1:9/x"></details>'


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    yield driver
    driver.quit()


def opened(browser, world):
    page = world.folder / "page.html"
    world.review("--html", page)
    browser.get(page.as_uri())
    return page


def visible(browser):
    cards = browser.find_elements("css selector", "[data-tags] summary")
    return [card.text for card in cards if card.is_displayed()]


def test_the_filter_works_by_mouse_and_by_keyboard(world, browser):
    change_everything(world)
    opened(browser, world)
    assert browser.find_element("tag name", "h1").text == "10 calls behave differently"
    assert len(visible(browser)) == 30

    ActionChains(browser).send_keys(Keys.TAB, Keys.ARROW_RIGHT).perform()
    assert len(visible(browser)) == 8
    for label, expected in ("refusal", ["refusal"]), ("turns", ["fewer", "more"]):
        browser.find_element("css selector", f"[for=only-{label}]").click()
        shown = browser.find_elements("css selector", "[data-tags] summary .soft")
        assert [each.text for each in shown if each.is_displayed()] == expected

    browser.find_element("css selector", "[for=only-reworded]").click()
    marks = browser.find_elements("css selector", "[data-tags=reworded] :is(del, ins)")
    assert [(mark.tag_name, mark.text) for mark in marks] == [("del", "will"), ("ins", "may")]
    assert marks[0].rect["y"] == marks[1].rect["y"]  # side by side


def test_it_loads_nothing_and_a_prompt_stays_text(world, browser):
    world.record({HOSTILE: ["One"], "b": ["Two"]})
    world.commit()
    world.record({HOSTILE: [HOSTILE], "b": ["Two"]}, system=HOSTILE, model=HOSTILE)
    page = opened(browser, world)
    assert browser.title == "llmtape review"
    assert browser.find_elements("css selector", "script, img") == []
    assert browser.find_element("tag name", "main").text.count(HOSTILE) >= 3
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")}
    assert {url for url in asked if not url.startswith(("data:", "chrome"))} == {page.as_uri()}
    assert browser.get_log("browser") == []


def test_it_fits_a_narrow_window_and_follows_the_dark_scheme(world, browser):
    change_everything(world)
    opened(browser, world)
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360

    def brightness(scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        color = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").partition(",")[0])

    assert brightness("dark") < 50 and brightness("light") > 200
