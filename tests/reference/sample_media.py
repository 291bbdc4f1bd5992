"""Draws pictures and clips, and gives them as data URLs."""

import base64
import io
import random
import tempfile
from pathlib import Path

import cv2
import numpy
from PIL import Image, ImageDraw

_SHAPES = 9


def draw_scene(width: int, height: int, seed: int, moment: int = 0) -> Image.Image:
    """Coloured boxes and discs, which drift as `moment` grows. Flat colours keep the files small."""
    generator = random.Random(seed)

    def colour() -> tuple[int, int, int]:
        return generator.randrange(256), generator.randrange(256), generator.randrange(256)

    image = Image.new("RGB", (width, height), colour())
    pen = ImageDraw.Draw(image)
    for index in range(_SHAPES):
        x = (generator.random() + moment * generator.uniform(-0.03, 0.03)) % 1 * width
        y = (generator.random() + moment * generator.uniform(-0.03, 0.03)) % 1 * height
        across, down = generator.uniform(0.05, 0.25) * width, generator.uniform(0.05, 0.25) * height
        draw = pen.rectangle if index % 3 else pen.ellipse
        draw((x - across, y - down, x + across, y + down), fill=colour())
    return image


def image_url(kind: str, width: int, height: int, seed: int) -> str:
    """`kind` is png, jpeg or webp."""
    file = io.BytesIO()
    draw_scene(width, height, seed).save(file, kind)
    return _data_url(f"image/{kind}", file.getvalue())


def video_url(width: int, height: int, frames: int, fps: float, seed: int) -> str:
    """VP9 in MP4: every VP9 decoder gives the same samples, which MPEG-4 decoders need not."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clip.mp4")
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"vp09"), fps, (width, height))
        for moment in range(frames):
            writer.write(cv2.cvtColor(numpy.asarray(draw_scene(width, height, seed, moment)), cv2.COLOR_RGB2BGR))
        writer.release()
        return _data_url("video/mp4", path.read_bytes())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
