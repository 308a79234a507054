"""Attachments that are what they claim to be."""

import random
from io import BytesIO

from PIL import Image

PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\n"
    b"trailer<</Root 1 0 R>>\n%%EOF\n"
)


def picture(size=(4, 4), format="PNG", *, mode="RGB", colour="red", **options):
    return saved(Image.new(mode, size, colour), format, **options)


def noise(size):
    """A PNG of three bytes a pixel."""
    data = random.Random(0).randbytes(size[0] * size[1] * 3)
    return saved(Image.frombytes("RGB", size, data), "PNG", compress_level=0)


def saved(image, format, **options):
    image.save(out := BytesIO(), format, **options)
    return out.getvalue()
