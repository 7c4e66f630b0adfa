"""A page on a narrow screen."""

PHONE = {"width": 360, "height": 780, "deviceScaleFactor": 1, "mobile": True}
PICTURES = """
const images = [...document.images];
const box = (image) => (
  { ...image.getBoundingClientRect().toJSON(), shape: image.naturalWidth / image.naturalHeight });
Promise.allSettled(images.map((image) => image.decode())).then(() => arguments[0](images.map(box)));
"""


def assert_fits_a_phone(browser):
    """Returns each figure's width and height."""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    boxes = browser.execute_async_script(PICTURES)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    for box in boxes:
        assert 0 <= box["left"] < box["right"] <= 360
        assert abs(box["width"] / box["height"] / box["shape"] - 1) < 0.01
    return [(box["width"], box["height"]) for box in boxes]
