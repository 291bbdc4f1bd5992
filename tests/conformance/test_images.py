"""The image decoders against Pillow and pillow-heif, on files that are made here."""

import base64
import io
import json
import struct
import subprocess
import zlib

import numpy
import pillow_heif
import pytest
from media_files import base64_of, pixels, png_of
from PIL import Image, ImageFilter, ImageOps
from reference.sample_media import draw_scene
from sample_images import exif_of, file_of, ink, misread_images, on_ground, scene
from serving import Server
from support import BUILD, MODELS3, REQUESTS3

pillow_heif.register_heif_opener()


@pytest.fixture
def read(tmp_path):
    def run(mode, file, *budget):
        (tmp_path / "image").write_bytes(file)
        return pixels(mode, tmp_path / "image", *budget)

    return run


def opened(file):
    return Image.open(io.BytesIO(file))


def gaps(result, wanted):
    facts, content = result
    assert (facts.get("width"), facts.get("height")) == wanted.size, facts
    return numpy.abs(numpy.frombuffer(content, numpy.uint8).astype(int) - numpy.ravel(wanted.convert("RGB")))


ANIMATED = {"save_all": True, "append_images": [scene().rotate(180)]}
IMAGES = {
    "JPEG 4:4:4": ("JPEG", "RGB", {"subsampling": 0}),
    "JPEG 4:2:2": ("JPEG", "RGB", {"subsampling": 1}),
    "JPEG 4:2:0": ("JPEG", "RGB", {"subsampling": 2, "quality": 30}),
    "JPEG progressive": ("JPEG", "RGB", {"progressive": True}),
    "JPEG restarts": ("JPEG", "RGB", {"restart_marker_blocks": 2}),
    "JPEG as RGB": ("JPEG", "RGB", {"keep_rgb": True}),
    "JPEG grey": ("JPEG", "L", {}),
    "JPEG CMYK": ("JPEG", "CMYK", {}),
    "JPEG with a second picture": ("MPO", "RGB", ANIMATED),
    "WebP lossy": ("WEBP", "RGB", {}),
    "WebP lossless": ("WEBP", "RGB", {"lossless": True}),
    "WebP lossy alpha": ("WEBP", "RGBA", {}),
    "WebP lossless alpha": ("WEBP", "RGBA", {"lossless": True, "exact": True}),
    "WebP animated": ("WEBP", "RGB", ANIMATED),
    "PNG colour key": ("PNG", "RGB", {"transparency": scene().getpixel((0, 0))}),
    "PNG alpha": ("PNG", "RGBA", {}),
    "PNG grey": ("PNG", "L", {}),
    "PNG grey key": ("PNG", "L", {"transparency": scene("L").getpixel((0, 0))}),
    "PNG grey alpha": ("PNG", "LA", {}),
    "PNG one bit": ("PNG", "1", {}),
    "PNG palette": ("PNG", "P", {"transparency": 3}),
    "PNG palette with alphas": ("PNG", "P", {"transparency": bytes(range(0, 256, 2))}),
    "PNG animated": ("PNG", "RGB", ANIMATED),
    "GIF": ("GIF", "P", {"interlace": False}),
    "GIF interlaced": ("GIF", "L", {"interlace": True}),
    "GIF transparent": ("GIF", "P", {"transparency": 3}),
    "GIF animated": ("GIF", "RGB", ANIMATED),
    **{f"BMP {mode}": ("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"TIFF {mode}": ("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "RGBX")},
    "TIFF strips": ("TIFF", "RGBA", {"compression": "tiff_lzw", "strip_size": 2000}),
    "TIFF fax": ("TIFF", "1", {"compression": "group4"}),
    "TIFF JPEG": ("TIFF", "RGB", {"compression": "jpeg"}),
    "BigTIFF": ("TIFF", "RGB", {"big_tiff": True}),
}


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("name", IMAGES)
def test_images_are_pillows(read, name):
    kind, mode, options = IMAGES[name]
    file = file_of(scene(mode), kind, **options)
    assert gaps(read("decoded", file), on_ground(opened(file), "white")).max() == 0
    assert gaps(read("raw-decoded", file), opened(file)).max() == 0


def test_a_cmyk_tiff(read):
    """libtiff rounds down where Pillow rounds to nearest."""
    assert gaps(read("decoded", file_of(scene("CMYK"), "TIFF")), scene("CMYK")).max() <= 1


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("colour", "ground"), [("black", "white"), ("blue", "white"), ("white", "black")])
def test_ink_is_put_on_a_ground_that_shows_it(read, kind, colour, ground):
    file = file_of(ink(colour), kind)
    wanted = on_ground(opened(file), ground)
    assert numpy.ptp(wanted.convert("L")) > 200
    assert gaps(read("decoded", file), wanted).max() <= (YUV_ROUNDING if kind in ("AVIF", "HEIF") else 0)


@pytest.mark.parametrize("name", misread_images())
def test_what_the_authors_misread_is_read_as_its_twin(read, name):
    file, twin = misread_images()[name]
    assert read("image", file) == read("raw-image", file_of(twin, "PNG")) != read("raw-image", file)


@pytest.fixture(params=["batch", "serve"])
def answers(request, decisor, environment):
    """Of each file in turn."""

    def run(files, *flags):
        options = ["-m", MODELS3 / "d3-causal", "--precision", "f32", "--max-pixels", 4096, *flags]
        bodies = [REQUESTS3["one-image"] | {"images": [base64_of(file)]} for file in files]
        if request.param == "serve":
            with Server(*options, env=environment) as server:
                return [server.post(body).json()["answers"] for body in bodies]
        output = decisor("batch", "-", *options, stdin="".join(json.dumps(body) + "\n" for body in bodies)).stdout
        return [json.loads(line)["answers"] for line in output.splitlines()]

    return run


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("flags", [[], ["--raw-input"], ["--raw-input", "--upright"]], ids=str)
def test_batch_and_serve_answer_as_for_what_pillow_shows(answers, flags):
    files, twins = [], []
    for name, (file, twin) in misread_images().items():
        is_misread = "--raw-input" in flags and not ("--upright" in flags and "turned" in name)
        files.append(file)
        twins.append(file_of(opened(file).convert("RGB") if is_misread else twin, "PNG"))
    found = answers(files + twins, *flags)
    assert found[: len(files)] == found[len(files) :]


def test_the_reported_turned_photo_is_answered_upright(answers, data):
    row = json.loads((data / "faults" / "exif-silent-in-batch" / "a.jsonl").read_bytes().splitlines()[0])
    file = base64.b64decode(row["images"][0])
    twins = [file_of(image, "PNG") for image in (ImageOps.exif_transpose(opened(file)), opened(file))]
    found, upright, stored = answers([file, *twins])
    assert found == upright != stored


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_sixteen_bit_png(read, colour_type, channels):
    samples = (2 ** numpy.random.default_rng(2).uniform(0, 16, (9, 11 * channels))).astype(">u2")
    file = png_of(11, 9, [row.tobytes() for row in samples], depth=16, colour_type=colour_type)
    assert gaps(read("raw-decoded", file), opened(file)).max() == 0
    narrow = png_of(11, 9, [row.tobytes() for row in (samples >> 8).astype("u1")], colour_type=colour_type)
    assert gaps(read("decoded", file), on_ground(opened(narrow), "white")).max() == 0


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_deep_grey_is_scaled_by_the_bits_that_it_uses(read, kind, bits):
    file = file_of(Image.fromarray(numpy.array(scene("L"), numpy.uint16) << (bits - 8)), kind)
    assert gaps(read("decoded", file), scene("L")).max() == 0
    assert gaps(read("raw-decoded", file), opened(file)).max() == 0


def bmp_of(width, height, bits, compression, tables, content, header=40):
    info = struct.pack("<IiiHHI20x", header, width, height, 1, bits, compression) + tables
    info = info.ljust(header, b"\0")
    return struct.pack("<2sI4xI", b"BM", 14 + len(info) + len(content), 14 + len(info)) + info + content


NOISE = numpy.random.default_rng(3).bytes(1024)
BITMAPS = {
    "top down": bmp_of(5, -4, 24, 0, b"", NOISE),
    "4 bits": bmp_of(5, 4, 4, 0, NOISE[:64], NOISE[100:]),
    "5-5-5": bmp_of(5, 4, 16, 0, b"", NOISE),
    "5-6-5": bmp_of(5, 4, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), NOISE),
    "alpha": bmp_of(5, 4, 32, 3, struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), NOISE, 124),
    "runs of 8": bmp_of(5, 3, 8, 1, NOISE, bytes.fromhex("0207 000301020300 0000 0409 0000 0504 0001")),
    "runs of 4": bmp_of(6, 2, 4, 2, NOISE[:64], bytes.fromhex("0212 00043456 0000 0678 0001")),
}


@pytest.mark.parametrize("name", BITMAPS)
def test_bitmaps_that_pillow_only_reads(read, name):
    assert gaps(read("decoded", BITMAPS[name]), on_ground(opened(BITMAPS[name]), "white")).max() == 0


def test_a_bitmap_whose_alpha_is_all_zero_is_opaque(read):
    file = bmp_of(5, 4, 32, 3, struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), b"\1\2\3\0" * 20, 124)
    assert gaps(read("decoded", file), opened(file)).max() == 0


def test_a_gif_whose_frame_is_smaller_than_its_screen(read):
    file = bytearray(file_of(scene("P"), "GIF", transparency=3))
    file[6:10] = struct.pack("<HH", 90, 70)
    at = file.index(b"," + struct.pack("<4H", 0, 0, 75, 53))
    file[at + 1 : at + 5] = struct.pack("<HH", 7, 9)
    assert gaps(read("decoded", file), on_ground(opened(file), "white")).max() == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_followed_unless_the_input_is_raw(read, kind, orientation):
    file = file_of(scene(width=320, height=224), kind, exif=exif_of(orientation))  # a size that is not resized
    assert gaps(read("raw-image", file), opened(file)).max() == 0
    for mode in ("image", "raw-upright"):
        assert gaps(read(mode, file), ImageOps.exif_transpose(opened(file))).max() == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiffs_orientation(read, orientation):
    file = file_of(scene(width=320, height=224), "TIFF", exif=exif_of(orientation), compression="tiff_lzw")
    assert gaps(read("image", file), ImageOps.exif_transpose(opened(file))).max() == 0


YUV_ROUNDING = 2  # levels, between two libraries' conversions to RGB
QUICK_HEIC = {"enc_params": {"preset": "ultrafast"}}
HEIFS = {
    "AVIF": ("AVIF", {"subsampling": "4:4:4", "speed": 10}),
    "HEIC": ("HEIF", {"chroma": 444, **QUICK_HEIC}),
    "HEIC in tiles": ("HEIF", {"chroma": 444, "tile_size": 128, **QUICK_HEIC}),
}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", HEIFS)
def test_heic_and_avif_are_turned_once(read, name, orientation):
    kind, options = HEIFS[name]
    file = file_of(draw_scene(320, 224, seed=1), kind, exif=exif_of(orientation), **options)
    wanted = ImageOps.exif_transpose(opened(file))
    assert wanted.size == ((320, 224) if orientation < 5 else (224, 320))
    assert gaps(read("image", file), wanted).max() <= YUV_ROUNDING


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("HEIF", "RGB", {}),
        ("HEIF", "RGB", {"tile_size": 64}),
        ("HEIF", "RGBA", {"tile_size": 64}),
        ("HEIF", "L", {}),
        ("HEIF", "10-bit", {}),
        ("HEIF", "10-bit", {"tile_size": 64}),
        ("AVIF", "RGB", {}),
        ("AVIF", "RGB", {"range": "limited"}),
        ("AVIF", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (75, 83))]}),
        ("AVIF", "RGBA", {"alpha_premultiplied": True}),
        ("AVIF", "L", {}),
    ],
    ids=str,
)
def test_kinds_of_heic_and_avif(read, kind, mode, options):
    """Libraries interpolate subsampled colour each in its own way, so the picture is smooth."""
    ramp = Image.linear_gradient("L").resize((75, 83))
    image = Image.merge("RGBA", [ramp, ramp.rotate(180), ramp.point(lambda level: level // 2), ramp.rotate(180)])
    if mode == "10-bit":
        deep, file = numpy.array(image.convert("RGB"), numpy.uint16) * 257, io.BytesIO()
        pillow_heif.from_bytes("RGB;16", image.size, deep.tobytes()).save(file, **options)
        file = file.getvalue()
    else:
        file = file_of(image.convert(mode), kind, **options)
    wanted = on_ground(opened(file), "white")
    assert gaps(read("decoded", file), wanted).mean() <= YUV_ROUNDING


def test_a_heic_whose_metadata_describes_two_images(read):
    """As in an iPhone's HDR photos. Two references become one, of the same length."""
    whole = file_of(draw_scene(128, 64, seed=1), "HEIF", exif=exif_of(1), chroma=444, xmp=b"<x/>", **QUICK_HEIC)
    at = whole.index(b"cdsc") - 4
    first, second = whole[at : at + 14], whole[at + 14 : at + 28]
    assert second[4:8] == b"cdsc"
    merged = struct.pack(">I4s2sH", 28, b"cdsc", first[8:10], 8) + first[12:] * 8
    assert gaps(read("decoded", whole[:at] + merged + whole[at + 28 :]), opened(whole)).max() <= YUV_ROUNDING


@pytest.fixture(scope="module")
def photo():
    """Of just over 16 MP, with sides that nothing divides."""
    return draw_scene(577, 433, seed=1).filter(ImageFilter.SMOOTH).resize((4621, 3467), Image.Resampling.NEAREST)


LARGE = {
    "JPEG": ("JPEG", {"exif": exif_of(6)}),
    "JPEG progressive": ("JPEG", {"progressive": True}),
    "PNG": ("PNG", {"compress_level": 1}),
    "WebP": ("WEBP", {"method": 0}),
    "TIFF": ("TIFF", {"compression": "packbits"}),
    "HEIC in tiles": ("HEIF", {"tile_size": 512, "exif": exif_of(6), **QUICK_HEIC}),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_photo_is_scaled_as_it_is_decoded(read, photo, name):
    """Scaling in two steps moves the pixels at sharp edges, and on average by less than a level."""
    kind, options = LARGE[name]
    file = file_of(photo, kind, **options)
    upright = ImageOps.exif_transpose(opened(file))
    wanted = upright.resize((1472, 1088) if upright.size == photo.size else (1088, 1472))
    assert gaps(read("image", file), wanted).mean() < 1


def test_the_reported_large_photo(read, data):
    file = (data / "faults" / "photo-over-16mp" / "a.jpg").read_bytes()
    assert gaps(read("image", file), opened(file).resize((1472, 1088))).mean() < 1


def test_large_pixels_are_averaged_as_by_pillow(read, photo):
    file = file_of(photo.convert("L"), "GIF")
    assert gaps(read("decoded", file), opened(file).convert("L").reduce(2)).max() == 0


def largest_png():
    rows = zlib.compressobj(1)
    content = b"".join(rows.compress((b"\0" + bytes([0x55 * (y % 2)]) * 2048) * 96) for y in range(128))
    data = b"IDAT" + content + rows.flush()
    empty = png_of(16384, 12288, depth=1, colour_type=0)
    return empty[:33] + struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data)) + empty[-12:]


LARGEST = {
    "JPEG": lambda: file_of(Image.new("L", (16384, 12288), 64), "JPEG"),
    "JPEG progressive": lambda: file_of(Image.new("L", (16384, 12288), 64), "JPEG", progressive=True),
    "PNG": largest_png,
}


@pytest.mark.parametrize("name", LARGEST)
def test_the_largest_photo_is_read_in_bounded_memory(tmp_path, name):
    """Its pixels take 604 MB. A quarter of each is white."""
    (tmp_path / "image").write_bytes(LARGEST[name]())
    command = [BUILD / "tests" / "pixels", "image", tmp_path / "image"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        head = process.stdout.readline()  # it then waits for the pixels to be read
        with open(f"/proc/{process.pid}/status") as status:
            (peak,) = (int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
        content = process.stdout.read()
    assert b'"width":1472,"height":1088' in head
    assert numpy.frombuffer(content, numpy.uint8).mean() == pytest.approx(64, abs=0.5)
    assert peak < 160 << 20


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
def test_a_cut_image_is_refused(read, kind):
    file = file_of(scene(), kind)
    assert read("image", file[: len(file) * 3 // 4])[0]["reason"] == "image_malformed"


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {"quality": 100}), ("PNG", {}), ("TIFF", {"compression": "tiff_lzw"}), ("AVIF", {}), ("HEIF", {})],
)
def test_a_partly_zeroed_image_is_refused(read, kind, options):
    file = file_of(scene(width=320, height=224), kind, **options)
    start, end = len(file) // 10, len(file) * 9 // 10
    assert read("image", file[:start] + bytes(end - start) + file[end:])[0].get("reason") == "image_malformed"


def resized_header(file, mark, offset, new):
    at = file.index(mark) + offset
    return file[:at] + new + file[at + len(new) :]


@pytest.mark.parametrize(
    ("make", "reason", "cause"),
    [
        (lambda: file_of(scene(), "TIFF", save_all=True, append_images=[scene()]), "image_format", "several pages"),
        (lambda: file_of(scene(), "TIFF", tiffinfo={254: 1}), "image_format", "raw file"),
        (lambda: file_of(scene("F"), "TIFF"), "image_format", "unsigned integers"),
        (lambda: bmp_of(16385, 12288, 8, 1, NOISE, b"\0\1"), "image_pixels", "201,326,592"),
        (
            lambda: resized_header(file_of(scene(), "AVIF"), b"ispe", 8, struct.pack(">II", 9000, 9000)),
            "image_pixels",
            "67,108,864",
        ),
        (
            lambda: resized_header(file_of(scene(), "WEBP", lossless=True), b"VP8L", 9, b"\0\xf0\0\x0c"),
            "image_pixels",
            "67,108,864",
        ),
    ],
)
def test_images_that_are_refused(read, make, reason, cause):
    facts, _ = read("image", make())
    assert facts["reason"] == reason and cause in facts["message"]
