"""Makes the pictures of the console in docs/images, from the demo. Needs Chromium."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGES = Path(__file__).parents[1] / "docs/images"
WIDTH = 1080


def take_pictures(page: Page, link: str) -> None:
    site = link.partition("#")[0]
    page.goto(link)
    page.get_by_text("Top spenders").wait_for()

    page.goto(f"{site}#log?account=demo")
    page.locator(".log td.model").first.click()
    page.locator(".points").wait_for()
    page.mouse.move(0, 0)
    page.screenshot(path=IMAGES / "console-log.png")

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": WIDTH, "height": 560})
    page.goto(f"{site}#pricing?search=gpt-4o&group=discount")
    page.locator(".card").first.wait_for()
    page.screenshot(path=IMAGES / "console-pricing.png")


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not installed")
    with subprocess.Popen([sys.executable, "-m", "quotad", "demo", "--json"], stdout=subprocess.PIPE) as demo:
        try:
            assert demo.stdout
            link = json.loads(demo.stdout.readline())["console"]
            with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
                take_pictures(browser.new_page(viewport={"width": WIDTH, "height": 720}), link)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
