"""Images that are made with Pillow, and what Pillow shows for them."""

import io

import numpy
from PIL import Image, ImageDraw, ImageOps
from reference.sample_media import draw_scene

ORIENTATION = 0x112


def scene(mode="RGB", width=75, height=53):
    """Shapes under noise, with noise as alpha."""
    noise = numpy.random.default_rng(1).integers(0, 256, (height, width, 4), dtype=numpy.uint8)
    return Image.blend(draw_scene(width, height, seed=1).convert("RGBA"), Image.fromarray(noise), 0.3).convert(mode)


def ink(colour):
    """One colour all over, so that only alpha shows the text."""
    image, alpha = Image.new("RGB", (96, 64), colour), Image.new("L", (96, 64))
    ImageDraw.Draw(alpha).text((4, 10), "Paid", 255, font_size=40)
    image.putalpha(alpha)
    return image


def on_ground(image, ground):
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image.convert("RGBA")).convert("RGB")


def file_of(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif_of(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif.tobytes()


def misread_images():
    """Files that the authors' runtime misreads, each with the RGB image that it shows."""
    grey = numpy.array(scene("L"), numpy.uint16)
    palette = file_of(ink("black").quantize(), "PNG")
    found = {
        "dark ink": (file_of(ink("black"), "PNG"), on_ground(ink("black"), "white")),
        "light ink": (file_of(ink("white"), "WEBP", lossless=True, exact=True), on_ground(ink("white"), "black")),
        "palette": (palette, on_ground(Image.open(io.BytesIO(palette)), "white")),
        "colour key": (
            file_of(Image.new("RGB", (64, 64), "red"), "PNG", transparency=(255, 0, 0)),
            Image.new("RGB", (64, 64), "white"),
        ),
        "16-bit grey": (file_of(Image.fromarray(grey * 257), "PNG"), scene("L").convert("RGB")),
        "12-bit grey": (file_of(Image.fromarray(grey * 16), "PNG"), scene("L").convert("RGB")),
    }
    for kind, orientation in [("JPEG", 6), ("PNG", 7), ("WEBP", 3)]:
        file = file_of(scene(), kind, exif=exif_of(orientation), lossless=True)
        found[f"turned {kind}"] = (file, ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    return found
