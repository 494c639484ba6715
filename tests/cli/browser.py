"""A page of the viewer in headless Chromium."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from sep import wait_until

QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--window-size=1280,860",
         "--host-resolver-rules=MAP * ~NOTFOUND"]


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in QUIET + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                                       options=options)

    def open(self, path, state=""):
        self.driver.get("about:blank")
        self.driver.get(f"{path.resolve().as_uri()}#{state}")
        wait_until(lambda: self.evaluate("document.body.dataset.shown") or self.errors(False))

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def errors(self, result=None):
        """Fails if the page has logged an error."""
        log = self.driver.get_log("browser")
        assert not [entry for entry in log if entry["level"] == "SEVERE"]
        return result

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def rows(self, selector="#view tbody tr"):
        return self.errors(self.evaluate(f"[...document.querySelectorAll('{selector}')].map(row =>"
                                         " [...row.cells].map(cell => cell.textContent.trim()))"))

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def drag(self, selector, start, end):
        """From one fraction of the element's width to another."""
        element = self.find(selector)
        width = element.size["width"]
        actions = webdriver.ActionChains(self.driver)
        actions.move_to_element_with_offset(element, int(width * (start - 0.5)), 0).click_and_hold()
        actions.move_by_offset(int(width * (end - start)), 0).release().perform()
