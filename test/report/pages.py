"""Opening a report in a real browser, and reading it as a user does."""

import base64
import json
import re
from contextlib import contextmanager

import cv2
import numpy as np

MARKUP = "<img src=x onerror=document.body.remove()><!--<script>$data &amp; \"'é`${1}"
CLOSING = "</script><script>document.body.remove()</script>"

CLIPPED = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const sticksOut = (element) => element.getBoundingClientRect().right > innerWidth + 0.5;
  const overflows = (element) => element.clientWidth && element.scrollWidth > element.clientWidth + 1;
  const boxes = [...document.querySelectorAll("body *:not(svg *)")];
  return boxes.filter((each) => sticksOut(each) || overflows(each)).map((each) => each.outerHTML.slice(0, 80));
}"""


@contextmanager
def opened(browser, path, width=1280):
    """The page, which must raise no error and ask for nothing but itself."""
    page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
    faults, requests = [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    yield page
    assert not faults
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    page.close()


def rows(page, section, which="tbody tr"):
    """Each as its cells' texts, by heading."""
    cells = """(rows) => rows.map((row) =>
      Object.fromEntries([...row.cells].map((cell) => [cell.dataset.label, cell.textContent])))"""
    return page.locator(f"#{section} {which}").evaluate_all(cells)


def chosen(page, section):
    (row,) = rows(page, section, "tr[aria-current=true]")
    return row


def lines(page, selector):
    """The polylines of the paths, in the pixels of their plot."""
    paths = page.locator(selector).evaluate_all("(paths) => paths.map((path) => path.getAttribute('d'))")
    pieces = [piece for path in paths for piece in path.split("M")[1:]]
    return [np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", piece), float) for piece in pieces]


def click_in(page, plot, point):
    box = page.locator(f"#{plot} .chart").bounding_box()
    page.mouse.click(box["x"] + 1 + point[0], box["y"] + 1 + point[1])  # The border is one pixel wide.


def shown_images(page):
    uris = page.locator("#pair image").evaluate_all("(images) => images.map((image) => image.getAttribute('href'))")
    return [cv2.imdecode(np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8), 0) for uri in uris]


def is_picture_of(thumbnail, image):
    return np.corrcoef(thumbnail.ravel(), cv2.resize(image, thumbnail.shape[::-1]).ravel())[0, 1] > 0.9


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())
