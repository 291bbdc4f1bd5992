"""Images and videos, in the forms that people hold them in, to what the library takes."""

import base64
import binascii
import ctypes
import http.client
import os
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._errors import NetworkError, RequestError
from ._library import GREY16, RGB, RGBA, Media

_MOST_BYTES = (64 << 20) + 1  # past the library's limits, which it then names
_TIMEOUT_SECONDS = 60
_EXIF_ORIENTATION = 0x112
_ARRAY_FORMATS = {("B", (3,)): RGB, ("B", (4,)): RGBA, ("H", ()): GREY16}
_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", " \t\r\n")


@dataclass(frozen=True)
class Frames:
    """A video that is decoded already. Frames given without this are taken to be two a second."""

    frames: Any
    fps: float = 2.0


class _Layout(NamedTuple):
    """All zero for a file's bytes."""

    width: int = 0
    height: int = 0
    pixel_format: int = RGB
    orientation: int = 0


def media_of(sources: Any, *, is_video: bool) -> list[Media]:
    field = "videos" if is_video else "images"
    if sources is None:
        return []
    if not isinstance(sources, list | tuple):
        raise RequestError(f"{field} must be a list, even of one")
    found = []
    for index, source in enumerate(sources):
        try:
            found.append(_read(source, is_video))
        except (RequestError, NetworkError) as error:
            raise type(error)(f"{field}[{index}]: {error}") from error.__cause__
    return found


def _read(source: Any, is_video: bool) -> Media:
    layout, rate = _Layout(), 0.0
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif isinstance(source, str | os.PathLike):
        data = _fetch(os.fsdecode(source))
    elif is_video:
        clip = source if isinstance(source, Frames) else Frames(source)
        (data, layout), rate = _frames(clip.frames), clip.fps
    else:
        data, layout = _pixels(source)
    return Media(ctypes.sizeof(Media), data, len(data), int(is_video), frames_per_second=rate, **layout._asdict())


def _fetch(place: str) -> bytes:
    scheme = place[:8].lower()
    if scheme.startswith("data:"):
        header, _, content = place.partition(",")
        try:
            if header.lower().endswith(";base64"):
                digits = content.translate(_TO_PLAIN_BASE64).rstrip("=")
                return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        except (binascii.Error, ValueError):
            pass
        raise RequestError("a data URL must hold valid base64")
    if scheme.startswith(("http://", "https://")):
        try:
            with urllib.request.urlopen(place, timeout=_TIMEOUT_SECONDS) as response:
                return bytes(response.read(_MOST_BYTES))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NetworkError(f"the download failed: {error}") from error
    try:
        with open(place, "rb") as file:
            return file.read(_MOST_BYTES)
    except (OSError, ValueError) as error:
        raise RequestError(f"cannot read {place[:200]}: {getattr(error, 'strerror', error)}") from error


def _pil_pixels(image: Any) -> tuple[bytes, _Layout]:
    """Alpha, depth and orientation are passed on, so that the library treats them as it does a file's."""
    image.load()  # which turns a TIFF, and drops its tag
    tag = image.getexif().get(_EXIF_ORIENTATION)
    orientation = int(tag) if tag in range(1, 9) else 1
    if image.mode == "F":
        least, most = image.getextrema()
        if least < 0 or most > 255 or 0 < most <= 1:
            raise RequestError(f"an image of floats must be scaled to 0 to 255; this one has {least:g} to {most:g}")
    if image.mode == "I":
        least, most = image.getextrema()
        if least < 0 or most > 65535:
            raise RequestError(f"an image of integers must be scaled to 0 to 65535; this one has {least} to {most}")
    if image.mode.startswith("I"):
        pixel_format, data = GREY16, image.convert("I").convert("I;16").tobytes("raw", "I;16N")
    else:
        has_alpha = image.mode in ("RGBA", "RGBa", "LA", "PA", "P") or "transparency" in image.info
        pixel_format = RGBA if has_alpha else RGB
        data = image.convert("RGBA" if pixel_format == RGBA else "RGB").tobytes()
    return data, _Layout(image.width, image.height, pixel_format, orientation)


def _pixels(image: Any) -> tuple[bytes, _Layout]:
    if hasattr(image, "convert") and hasattr(image, "getbands"):  # PIL's
        return _pil_pixels(image)
    try:
        view = memoryview(image.numpy() if hasattr(image, "numpy") else image)
    except TypeError:
        raise RequestError(
            f"expected a path, a URL, bytes, a PIL image or an array, not {type(image).__name__}"
        ) from None
    shape = view.shape or ()
    pixel_format = _ARRAY_FORMATS.get((view.format, shape[2:]))
    if pixel_format is None or len(shape) < 2 or 0 in shape:
        raise RequestError(
            "an array of pixels must be uint8 RGB or RGBA, shaped (height, width, 3 or 4), or uint16 grey, shaped "
            f"(height, width); this one is {shape}"
        )
    return view.tobytes(), _Layout(shape[1], shape[0], pixel_format, 1)


def _with_alpha(data: bytes, layout: _Layout) -> tuple[bytes, _Layout]:
    if layout.pixel_format != RGB:
        return data, layout
    opaque = bytearray(b"\xff") * (len(data) // 3 * 4)
    for channel in range(3):
        opaque[channel::4] = data[channel::3]
    return bytes(opaque), layout._replace(pixel_format=RGBA)


def _frames(frames: Any) -> tuple[bytes, _Layout]:
    if not isinstance(frames, Iterable):
        raise RequestError(f"expected a path, a URL, bytes or frames, not {type(frames).__name__}")
    decoded = [_pixels(frame) for frame in frames]
    if any(layout.pixel_format == RGBA for _, layout in decoded):  # as a GIF's first frame can be, alone
        decoded = [_with_alpha(*frame) for frame in decoded]
    layouts = {layout for _, layout in decoded}
    if len(layouts) != 1:
        raise RequestError("the frames differ in size or kind" if layouts else "there are no frames")
    return b"".join(data for data, _ in decoded), layouts.pop()
