"""Debian's Chromium, headless, with nothing of its own to fetch."""

import contextlib
import json
import os
import shutil

import pytest

from tests.support.command import PATIENCE_S, require

SWITCHES = (
    "--headless=new",
    "--no-sandbox",  # CI runs as root
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1200",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        self.driver.get("about:blank")
        self.errors(), self.requests()
        self.driver.get(address)

    def js(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector="main"):
        return self.js("[...document.querySelectorAll(arguments[0])].map((e) => e.innerText).join('\\n')", selector)

    def errors(self):
        """What the console has shown since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] != "INFO"]

    def requests(self):
        """The addresses that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        asked = (e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent")
        return [address for address in asked if not address.startswith(("data:", "blob:", "about:", "chrome"))]

    def mouse(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=20)

    def drag_across(self, area, start, end):
        """Between two shares of an element's width."""
        width = area.rect["width"]
        self.js("arguments[0].scrollIntoView({block: 'center'})", area)
        mouse = self.mouse().move_to_element_with_offset(area, round((start - 0.5) * width), 0).click_and_hold()
        mouse.move_by_offset(20, 0).move_to_element_with_offset(area, round((end - 0.5) * width), 0).release().perform()


@contextlib.contextmanager
def chromium():
    require("chromium", "chromedriver")
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for switch in SWITCHES:
        options.add_argument(switch)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    try:
        driver.set_page_load_timeout(2 * PATIENCE_S)
        yield Browser(driver)
    finally:
        driver.quit()
