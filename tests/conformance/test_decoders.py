"""The decoders against Pillow and OpenCV, which the authors' runtime uses, on files that are made here."""

import subprocess

import cv2
import numpy
import pytest
from media_files import pixels, png_of
from PIL import Image, ImageOps
from reference.sample_media import draw_scene

ORIENTATION = 0x112


def scene(mode="RGB", width=75, height=53):
    """Shapes under noise, with noise as alpha."""
    noise = numpy.random.default_rng(1).integers(0, 256, (height, width, 4), dtype=numpy.uint8)
    return Image.blend(draw_scene(width, height, seed=1).convert("RGBA"), Image.fromarray(noise), 0.3).convert(mode)


def assert_read_as(mode, path, wanted):
    facts, content = pixels(mode, path)
    assert (facts.get("width"), facts.get("height")) == wanted.size, facts
    assert content == wanted.convert("RGB").tobytes()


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
    "PNG grey alpha": ("PNG", "LA", {}),
    "PNG one bit": ("PNG", "1", {}),
    "PNG palette": ("PNG", "P", {"transparency": 3}),
    "PNG animated": ("PNG", "RGB", ANIMATED),
}


@pytest.mark.parametrize("name", IMAGES)
def test_images_are_pillows(tmp_path, name):
    kind, mode, options = IMAGES[name]
    scene(mode).save(tmp_path / "image", kind, **options)
    with Image.open(tmp_path / "image") as wanted:
        assert_read_as("decoded", tmp_path / "image", wanted)


@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_sixteen_bit_png(tmp_path, colour_type, channels):
    samples = 2 ** numpy.random.default_rng(2).uniform(0, 16, (9, 11 * channels))
    rows = [row.tobytes() for row in samples.astype(">u2")]
    (tmp_path / "image").write_bytes(png_of(11, 9, rows, depth=16, colour_type=colour_type))
    with Image.open(tmp_path / "image") as wanted:
        assert_read_as("decoded", tmp_path / "image", wanted)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_followed_only_on_request(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    scene(width=320, height=224).save(tmp_path / "image", kind, exif=exif)  # a size that is not resized
    with Image.open(tmp_path / "image") as wanted:
        assert_read_as("image", tmp_path / "image", wanted)
        assert_read_as("upright", tmp_path / "image", ImageOps.exif_transpose(wanted))


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True, timeout=120)


def make_clip(path, rate, frames, options, size="96x64"):
    """The default size is not resized, so the frames can be compared as they are decoded."""
    ffmpeg("-f", "lavfi", "-i", f"testsrc2={size}:{rate},trim=end_frame={frames}", *options.split(), path)
    return path


def opencv_sample(path):
    """The frames and the pairs' times, as the authors' runtime samples them."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    count, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    wanted = numpy.linspace(0, count - 1, min(max(int(count / rate * 2), 4), 32, count)).round()
    decoded = [capture.read()[1] for _ in range(count)]
    capture.release()
    indices = [index for index in map(int, wanted) if decoded[index] is not None]
    indices += indices[-1:] * (len(indices) % 2)
    times = [(first / rate + second / rate) / 2 for first, second in zip(indices[::2], indices[1::2], strict=True)]
    return numpy.stack([decoded[index][..., ::-1] for index in indices]), times


def assert_sampled_as_by_opencv(path):
    frames, times = opencv_sample(path)
    facts, content = pixels("video", path)
    assert facts == {"width": frames.shape[2], "height": frames.shape[1], "seconds": times}
    found = numpy.frombuffer(content, numpy.uint8).reshape(frames.shape)
    assert numpy.abs(found.astype(int) - frames).max() == 0


H264 = "-c:v libx264 -preset veryfast"
VP9 = "-c:v libvpx-vp9 -deadline realtime"
CLIPS = {
    "b-frames.mp4": (30, 75, H264),
    "ntsc.mp4": ("30000/1001", 100, H264),
    "one-frame.mp4": (30, 1, H264),
    "three-frames.mov": (30, 3, H264),
    "slow.mov": ("1/3", 7, H264),
    "long.mp4": (5, 200, H264),
    "fragmented.mp4": (12.5, 40, f"{H264} -movflags frag_keyframe+empty_moov"),
    "uneven.mp4": (25, 60, f"-vf setpts=PTS+N*N/50 -vsync passthrough {H264}"),
    "bt709.mp4": (10, 20, f"{H264} -colorspace bt709 -color_primaries bt709 -color_trc bt709"),
    "full-range.mp4": (10, 20, f"{H264} -pix_fmt yuvj420p"),
    "hevc.mp4": (10, 20, "-c:v libx265 -preset ultrafast -x265-params log-level=none"),
    "ten-bit.mov": (10, 20, "-pix_fmt yuv420p10le -c:v libx265 -preset ultrafast -x265-params log-level=none"),
    "ten-bit-422.mov": (10, 20, f"{H264} -pix_fmt yuv422p10le"),
    "ten-bit-top-left.mp4": (10, 20, f"{H264} -pix_fmt yuv420p10le -chroma_sample_location topleft"),
    "444.mp4": (10, 20, f"{H264} -pix_fmt yuv444p"),
    "camcorder.m2ts": (25, 30, H264),
    "vp9.webm": (7.3, 30, VP9),
    "vp8.webm": (24, 50, "-c:v libvpx -deadline realtime"),
    "film.mkv": ("24000/1001", 70, H264),
    "longer-sound.mkv": (10, 30, f"-f lavfi -i sine=duration=5 {H264} -c:a flac"),
    "broadcast.ts": (25, 60, H264),
}


@pytest.mark.parametrize("name", CLIPS)
def test_videos_are_opencvs(tmp_path, name):
    assert_sampled_as_by_opencv(make_clip(tmp_path / name, *CLIPS[name]))


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)], ids=["90", "180", "270"])
def test_a_videos_rotation_is_followed(tmp_path, matrix):
    """The matrix is written into the track's header here, since FFmpeg's options for that differ by version."""
    path = make_clip(tmp_path / "turned.mp4", 10, 12, H264)
    unturned = pixels("video", path)
    content = bytearray(path.read_bytes())
    at = content.rindex(b"tkhd") + 44
    content[at : at + 20] = (numpy.array([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
    path.write_bytes(content)
    assert_sampled_as_by_opencv(path)
    assert pixels("video", path) != unturned


def test_a_recording_that_states_no_length_is_counted(tmp_path):
    live = make_clip(tmp_path / "live.webm", 10, 33, f"{VP9} -live 1")
    ffmpeg("-i", live, "-c", "copy", tmp_path / "whole.webm")
    assert_sampled_as_by_opencv(tmp_path / "whole.webm")
    assert pixels("video", live) == pixels("video", tmp_path / "whole.webm")


@pytest.mark.parametrize(
    ("name", "clip", "reason", "cause"),
    [
        ("long.mp4", (1, 301, H264), "video_too_long", "300 seconds"),
        ("long.webm", (1, 301, f"{VP9} -live 1"), "video_too_long", "300 seconds"),
        ("large.ts", (1, 1, f"{H264} -preset ultrafast", "3872x2160"), "video_pixels", "3872 x 2160"),
        ("sound.mp4", (1, 1, "-f lavfi -i sine=duration=1 -map 1"), "video_malformed", "no video stream"),
        ("other.avi", (1, 1, H264), "video_format", "MP4"),
    ],
)
def test_bad_videos_are_refused(tmp_path, name, clip, reason, cause):
    facts, _ = pixels("video", make_clip(tmp_path / name, *clip))
    assert facts["reason"] == reason and cause in facts["message"]


def test_the_longest_video_is_read(tmp_path):
    assert_sampled_as_by_opencv(make_clip(tmp_path / "long.mp4", 1, 300, H264))


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", f"{H264} -movflags faststart"), ("a.mov", H264), ("a.webm", VP9), ("a.ts", H264)]
)
def test_a_cut_video_is_refused(tmp_path, name, options):
    path = make_clip(tmp_path / name, 10, 40, options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 | 1])
    assert pixels("video", path)[0] == {"reason": "video_malformed", "message": "the video is cut short"}
