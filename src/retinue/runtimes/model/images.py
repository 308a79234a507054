"""An image in a form that providers accept: whole, still, rightly labelled and not too large.

The limits are Anthropic's, which are the strictest. An image is fitted to them whatever else the
request holds, so that it is the same bytes in every request.
"""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import dataclass
from io import BytesIO

from PIL import Image, ImageOps

LONGEST_SIDE = 2000  # 8,000 is allowed, but only in a request with 20 images or fewer.
LARGEST = 5 * 10**6 * 3 // 4  # 5 MB in base64
MOST_PIXELS = 8192 * 8192  # A small file can unpack to any size.

# Pillow reads many more, and some of them by running a program.
_READ = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
_SENT = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_LARGEST_LOSSLESS = 2**20
_CACHE_BYTES = 64 * 2**20
_ENTRY_BYTES = 2**12


@dataclass(frozen=True)
class Fitted:
    """`data` is None if the bytes can go as they are. `change` is what the model should know."""

    media_type: str
    data: bytes | None = None
    change: str | None = None


@dataclass(frozen=True)
class Unfit:
    reason: str


class _Cache:
    """The newest results, by digest. Each turn of a session converts its history afresh."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[object, tuple[Fitted | Unfit, int]] = OrderedDict()
        self._size = 0

    def get(self, key: object) -> Fitted | Unfit | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: object, result: Fitted | Unfit) -> None:
        size = _ENTRY_BYTES + (len(result.data or b"") if isinstance(result, Fitted) else 0)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = result, size
                self._size += size
            while self._size > _CACHE_BYTES:
                self._size -= self._entries.popitem(last=False)[1][1]


_cache = _Cache()


def fit(data: bytes, accepted: frozenset[str]) -> Fitted | Unfit:
    """Blocks. Every model that takes images takes PNG and JPEG, whatever else is `accepted`."""
    key = hashlib.sha256(data).digest(), accepted
    if (result := _cache.get(key)) is None:
        try:
            result = _fit(data, accepted)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            result = Unfit("It has too many pixels to open.")
        except Exception:  # Each decoder has its own errors for bad data.
            result = Unfit("It is damaged, or is not an image in a known format.")
        _cache.put(key, result)
    return result


def _fit(data: bytes, accepted: frozenset[str]) -> Fitted | Unfit:
    with Image.open(BytesIO(data), formats=_READ) as image:
        kind = "JPEG" if image.format == "MPO" else image.format or ""  # A photo with a preview
        moves = kind != "JPEG" and getattr(image, "is_animated", False)
        longest = max(image.size)
        if longest > LONGEST_SIDE:  # A JPEG can be decoded at a fraction of its size.
            width, height = (max(side * LONGEST_SIDE // longest, 1) for side in image.size)
            image.draft(None, (width, height))
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        is_small = longest <= LONGEST_SIDE and len(data) <= LARGEST
        if is_small and not moves and _SENT.get(kind) in accepted:
            return Fitted(_SENT[kind])
        still = _in_eight_bits(image)
        still.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        ImageOps.exif_transpose(still, in_place=True)
        media_type, encoded = _encode(still, lossless=kind != "JPEG")
    changes = ["only its first frame"] if moves else []
    if longest > LONGEST_SIDE:
        changes.append(f"scaled from {longest} to {max(still.size)} pixels on its longer side")
    return Fitted(media_type, encoded, ", ".join(changes) or None)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip these, not scale them.
        image = image.convert("I").point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _encode(image: Image.Image, *, lossless: bool) -> tuple[str, bytes]:
    """PNG keeps a screenshot's text sharp, but is too large for a photo."""
    if lossless:
        image.save(out := BytesIO(), "PNG", compress_level=3, icc_profile=None)
        if out.tell() <= _LARGEST_LOSSLESS:
            return "image/png", out.getvalue()
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    for quality in 85, 50:  # At 50, even noise fits.
        flat.save(out := BytesIO(), "JPEG", quality=quality)
        if out.tell() <= LARGEST:
            break
    return "image/jpeg", out.getvalue()
