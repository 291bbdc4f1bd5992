"""Images and videos for the tests, good and bad, with the standard library alone."""

import base64
import json
import struct
import subprocess
import zlib

from support import BUILD, REQUESTS3


def content_of(url):
    return base64.b64decode(url.partition(",")[2])


def base64_of(content):
    return base64.b64encode(content).decode()


PNG, JPEG, _, WEBP = map(content_of, REQUESTS3["several-images"]["images"])
SHORT_MP4, MP4 = map(content_of, REQUESTS3["images-and-videos"]["videos"])


def png_of(width, height, rows=(), *, depth=8, colour_type=2, orientation=None):
    """The header says `width` and `height`, whatever the rows are."""
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))]
    if orientation:
        chunks.append((b"eXIf", b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)))
    chunks += [(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data)) for name, data in chunks
    )


def flat_png(width, height, grey=0):
    return png_of(width, height, [bytes([grey]) * width] * height, colour_type=0)


def _overwritten(content, mark, offset, new):
    at = content.rindex(mark) + offset
    return content[:at] + new + content[at + len(new) :]


# The field, the file, the API's reason, and words of the message.
BAD_MEDIA = {
    "cut PNG": ("images", PNG[:-40], "image_malformed", "cut short"),
    "cut JPEG": ("images", JPEG[:-200], "image_malformed", "cut short"),
    "cut WebP": ("images", WEBP[:-40], "image_malformed", "cut short"),
    "empty GIF": ("images", b"GIF89a" + bytes(60), "image_malformed", "GIF"),
    "SVG": ("images", b"<svg></svg>", "image_format", "PNG, JPEG, WebP"),
    "video as image": ("images", MP4, "image_format", "PNG, JPEG, WebP"),
    "huge PNG": ("images", png_of(2**31 - 1, 2**31 - 1), "image_pixels", "201,326,592"),
    "huge JPEG": ("images", _overwritten(JPEG, b"\xff\xc0\0\x11", 5, b"\xf0\0\xf0\0"), "image_pixels", "201,326,592"),
    "thin PNG": ("images", flat_png(402, 2), "image_aspect_ratio", "200 times"),
    "cut video": ("videos", MP4[:-100], "video_malformed", "cut short"),
    "image as video": ("videos", PNG, "video_format", "MP4"),
    "playlist": ("videos", b"#EXTM3U\n#EXTINF:1,\nclip.ts\n", "video_format", "MP4"),
    "no video stream": (
        "videos",
        MP4.replace(b"vide", b"meta").replace(b"vp09", b"mett"),
        "video_malformed",
        "no video",
    ),
    "huge frames": ("videos", _overwritten(MP4, b"vp09", 28, b"\x20\0\x20\0"), "video_pixels", "8,294,400"),
}


def pixels(mode, path, *budget):
    """What tools/pixels.c makes of a file: its facts or its refusal, and the RGB bytes."""
    result = subprocess.run(
        [BUILD / "tests" / "pixels", mode, path, *map(str, budget)], capture_output=True, timeout=60
    )
    head, _, content = result.stdout.partition(b"\n")
    assert result.stderr == b""
    facts = json.loads(head)
    assert result.returncode == ("reason" in facts)
    return facts, content
