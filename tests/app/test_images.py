"""What reaches a provider of the images and PDFs in a conversation."""

import json
import struct
import subprocess
import sys
import threading
import zlib
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image as Pillow

from retinue import Document, Image
from retinue.runtimes.model import ModelRuntime, attachments, images
from tests.support.conversation import Conversation
from tests.support.files import PDF, noise, picture
from tests.support.provider import MODELS, Call


@pytest.fixture
async def runtime(provider):
    provider.script(lambda request: "Seen.")
    runtime = ModelRuntime(MODELS["anthropic"])
    yield runtime
    await runtime.aclose()


@pytest.fixture
def send(provider, runtime):
    async def send(*content):
        chat = Conversation()
        chat.say(*content)
        await chat.step(runtime)
        [request] = provider.requests
        return files_in(request.body["messages"]), " ".join(i.text for i in request.of("text"))

    return send


def files_in(value):
    """The media type and the bytes of each."""
    if isinstance(value, dict):
        if value.get("type") == "base64":
            return [(value["media_type"], b64decode(value["data"]))]
        value = list(value.values())
    return [file for item in value for file in files_in(item)] if isinstance(value, list) else []


def opened(file):
    image = Pillow.open(BytesIO(file[1]))
    assert image.get_format_mimetype() == file[0]
    return image


def claiming(width, height):
    """A tiny PNG whose header promises that many pixels."""
    data = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
async def test_a_sound_image_goes_untouched_under_its_true_type(send, format):
    data = picture(format=format)
    files, _ = await send(Image(data, "image/png"), Document(data, "application/octet-stream"))
    assert files == [(f"image/{format.lower()}", data)] * 2


@pytest.mark.parametrize(
    ("size", "format", "fitted"),
    [
        ((90, 9000), "PNG", (20, 2000)),
        ((2001, 1), "GIF", (2000, 1)),
        ((8800, 88), "JPEG", (2000, 20)),
    ],
)
async def test_a_long_image_is_scaled_and_the_model_is_told(send, size, format, fitted):
    [file], said = await send(Image(picture(size, format), "image/png"))
    assert opened(file).size == fitted
    assert f"scaled from {max(size)} to 2000 pixels" in said


async def test_a_heavy_image_is_compressed_to_under_five_megabytes_of_base64(send):
    [file], _ = await send(Image(noise((1200, 1100)), "image/png"))
    assert (opened(file).size, len(file[1]) * 4 / 3 < 5e6) == ((1200, 1100), True)


async def test_a_scaled_photo_stays_upright(send):
    exif = Pillow.Exif()
    exif[0x0112] = 6  # The camera was on its side.
    [file], _ = await send(Image(picture((4000, 40), "JPEG", exif=exif), "image/jpeg"))
    assert opened(file).size == (20, 2000)


@pytest.mark.parametrize(
    ("format", "mode", "colour", "seen"),
    [
        ("BMP", "RGB", "red", (255, 0, 0, 255)),
        ("TIFF", "CMYK", (0, 255, 255, 0), (255, 0, 0, 255)),
        ("TIFF", "I;16", 0x8000, (128, 128, 128, 255)),
        ("TIFF", "LA", (9, 0), (9, 9, 9, 0)),
    ],
)
async def test_another_format_is_converted_with_its_colours(send, format, mode, colour, seen):
    data = picture(format=format, mode=mode, colour=colour)
    [file], _ = await send(Document(data, f"image/{format}"))
    assert (file[0], opened(file).convert("RGBA").getpixel((0, 0))) == ("image/png", seen)


async def test_of_an_animation_the_first_frame_goes(send):
    data = picture(format="GIF", save_all=True, append_images=[Pillow.new("RGB", (4, 4), "blue")])
    [file], said = await send(Image(data, "image/gif"))
    assert (opened(file).getpixel((0, 0))[:3], "first frame" in said) == ((255, 0, 0), True)


UNMENDABLE = {
    "svg": (Image(b"<svg/>", "image/png"), "not an image"),
    "cut png": (Image(noise((40, 40))[:999], "image/png"), "damaged"),
    "cut jpeg": (Image(picture((400, 400), "JPEG")[:-999], "image/jpeg"), "damaged"),
    "large bomb": (Image(claiming(9000, 9000), "image/png"), "too many pixels"),
    "huge bomb": (Image(claiming(10**6, 10**6), "image/png"), "too many pixels"),
    "cut pdf": (Document(PDF[:-20], "application/pdf", "a.pdf"), "cut short"),
    "no pdf": (Document(bytes(9), "application/pdf"), "not a PDF"),
    "word": (Document(b"PK\3\4\0\0", "application/msword"), "cannot read it"),
}


@pytest.mark.parametrize(("file", "why"), UNMENDABLE.values(), ids=UNMENDABLE)
async def test_what_cannot_be_mended_becomes_a_note_that_says_why(send, file, why):
    files, said = await send(file, Document(PDF, "application/octet-stream"))
    assert (files, why in said) == ([("application/pdf", PDF)], True)


async def test_a_pdf_larger_than_a_request_becomes_a_note(send):
    files, said = await send(Document(PDF + bytes(24 * 10**6) + b"%%EOF", "application/pdf"))
    assert (files, "A request can hold" in said) == ([], True)


async def test_of_too_many_images_at_once_the_last_hundred_go(send):
    shots = [picture(colour=(n, 0, 0)) for n in range(103)]
    files, said = await send(*(Image(shot, "image/png") for shot in shots))
    assert ([data for _, data in files], said.count("left out")) == (shots[3:], 3)


async def test_old_files_leave_in_batches_and_alike_after_a_restart(provider, runtime, monkeypatch):
    shots = [picture(format="PNG", colour=(n, 0, 0), compress_level=0) for n in range(14)]
    monkeypatch.setattr(attachments, "MOST_BYTES", len(shots[0]) * 8)
    provider.script(lambda request: Call("snap"))
    chat = Conversation("Go")
    for shot in shots:
        await chat.step(runtime)
        chat.answer(Image(shot, "image/png"))
    await runtime.step(chat, chat)
    chat.restart()
    await runtime.step(chat, chat)

    *warm, cold = provider.requests
    held = [[data for _, data in files_in(request.body["messages"])] for request in warm]
    assert list(map(len, held)) == [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5, 6, 7, 8, 4]
    assert held[-1] == shots[-4:]
    assert json.dumps(cold.body) == json.dumps(warm[-1].body)
    assert provider.refusals == []


async def test_an_image_is_decoded_once_and_off_the_event_loop(send, monkeypatch):
    threads, real = [], Pillow.open

    def watched(*arguments, **options):
        threads.append(threading.current_thread())
        return real(*arguments, **options)

    monkeypatch.setattr(Pillow, "open", watched)
    monkeypatch.setattr(images, "_cache", images._Cache())
    await send(*[Image(picture(), "image/png")] * 2)
    [thread] = threads
    assert thread is not threading.current_thread()


def test_pillow_is_not_loaded_until_there_is_an_image():
    code = "import sys, retinue.runtimes.model.history; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
