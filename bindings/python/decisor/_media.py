"""Images and videos, in the forms that people hold them in, to what the library takes."""

import base64
import binascii
import ctypes
import http.client
import os
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ._errors import NetworkError, RequestError
from ._library import Media

_MOST_BYTES = 32_000_001  # past the library's limits, which it then names
_TIMEOUT_SECONDS = 60
_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", " \t\r\n")


@dataclass(frozen=True)
class Frames:
    """A video that is decoded already. Frames given without this are taken to be two a second."""

    frames: Any
    fps: float = 2.0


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
    width, height, rate = 0, 0, 0.0
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif isinstance(source, str | os.PathLike):
        data = _fetch(os.fsdecode(source))
    elif is_video:
        clip = source if isinstance(source, Frames) else Frames(source)
        (data, width, height), rate = _frames(clip.frames), clip.fps
    else:
        data, width, height = _pixels(source)
    return Media(ctypes.sizeof(Media), data, len(data), int(is_video), width, height, rate)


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


def _pixels(image: Any) -> tuple[bytes, int, int]:
    if hasattr(image, "convert") and hasattr(image, "getbands"):  # PIL's
        return image.convert("RGB").tobytes(), image.width, image.height
    try:
        view = memoryview(image.numpy() if hasattr(image, "numpy") else image)
    except TypeError:
        raise RequestError(
            f"expected a path, a URL, bytes, a PIL image or an array, not {type(image).__name__}"
        ) from None
    shape = view.shape or ()
    if view.format != "B" or len(shape) != 3 or shape[2] != 3 or 0 in shape:
        raise RequestError(f"an array of pixels must be uint8 RGB, shaped (height, width, 3); this one is {shape}")
    return view.tobytes(), shape[1], shape[0]


def _frames(frames: Any) -> tuple[bytes, int, int]:
    if not isinstance(frames, Iterable):
        raise RequestError(f"expected a path, a URL, bytes or frames, not {type(frames).__name__}")
    decoded = [_pixels(frame) for frame in frames]
    sizes = {(width, height) for _, width, height in decoded}
    if len(sizes) != 1:
        raise RequestError("the frames differ in size" if sizes else "there are no frames")
    return b"".join(data for data, _, _ in decoded), *sizes.pop()
