"""The video decoder against OpenCV, which the authors' runtime uses, on files that are made here."""

import subprocess

import cv2
import numpy
import pytest
from media_files import pixels
from PIL import Image
from sample_images import ink, on_ground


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


def assert_sampled_as_by_opencv(path, mode="video"):
    frames, times = opencv_sample(path)
    facts, content = pixels(mode, path)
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


def set_matrix(path, matrix):
    """The matrix is written into the track's header here, since FFmpeg's options for that differ by version."""
    content = bytearray(path.read_bytes())
    at = content.rindex(b"tkhd") + 44
    content[at : at + 20] = (numpy.array([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
    path.write_bytes(content)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)], ids=["90", "180", "270"])
def test_a_videos_rotation_is_followed(tmp_path, matrix):
    path = make_clip(tmp_path / "turned.mp4", 10, 12, H264)
    unturned = pixels("video", path)
    set_matrix(path, matrix)
    assert_sampled_as_by_opencv(path)
    assert pixels("video", path) != unturned


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)])
def test_a_mirrored_video_is_shown_as_its_matrix_says(tmp_path, matrix):
    path = make_clip(tmp_path / "mirrored.mp4", 10, 12, H264)
    frames, _ = opencv_sample(path)
    set_matrix(path, matrix)
    a, b, c, d = matrix  # x' = ax + cy, y' = bx + dy
    wanted = frames[:, ::d, ::a] if a else frames.swapaxes(1, 2)[:, ::b, ::c]
    assert pixels("video", path)[1] == wanted.tobytes()
    assert_sampled_as_by_opencv(path, "raw-video")


@pytest.mark.parametrize(("colour", "ground"), [("black", "white"), ("white", "black")])
def test_a_transparent_video_is_put_on_a_ground(tmp_path, colour, ground):
    ink(colour).save(tmp_path / "frame.png")
    ffmpeg("-i", tmp_path / "frame.png", "-c:v", "qtrle", tmp_path / "ink.mov")
    assert pixels("video", tmp_path / "ink.mov")[1] == 2 * on_ground(ink(colour), ground).tobytes()
    assert_sampled_as_by_opencv(tmp_path / "ink.mov", "raw-video")


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
@pytest.mark.parametrize(("colour", "ground"), [("black", "white"), ("white", "black")])
def test_a_transparent_webm_is_put_on_a_ground(tmp_path, codec, colour, ground):
    """The coding is lossy, so the frame is the one that the ffmpeg program decodes."""
    ink(colour).save(tmp_path / "frame.png")
    ffmpeg("-i", tmp_path / "frame.png", "-c:v", codec, "-auto-alt-ref", 0, tmp_path / "ink.webm")
    ffmpeg("-c:v", codec, "-i", tmp_path / "ink.webm", tmp_path / "decoded.png")
    with Image.open(tmp_path / "decoded.png") as frame:
        wanted = on_ground(frame, ground)
    assert numpy.ptp(wanted) > 200
    assert pixels("video", tmp_path / "ink.webm")[1] == 2 * wanted.tobytes()
    assert_sampled_as_by_opencv(tmp_path / "ink.webm", "raw-video")


def test_all_fragments_are_sampled_where_the_header_counts_only_the_first(tmp_path):
    whole = make_clip(tmp_path / "whole.mp4", 10, 60, f"{H264} -g 10 -bf 0")
    ffmpeg("-i", whole, "-c", "copy", "-movflags", "frag_keyframe", tmp_path / "fragments.mp4")
    assert pixels("video", tmp_path / "fragments.mp4")[1] == opencv_sample(whole)[0].tobytes()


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


HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none"
ZEROED = {
    "a.mp4": f"{H264} -movflags faststart",
    "hevc.mov": f"{HEVC} -movflags faststart",
    "fragmented.mp4": f"{H264} -g 10 -movflags frag_keyframe+empty_moov",
    "vp9.mp4": f"{VP9} -movflags faststart",
    "av1.mp4": "-c:v libaom-av1 -usage realtime -cpu-used 8 -movflags faststart",
    "animation.mov": "-c:v qtrle -movflags faststart",
    "a.webm": VP9,
    "transparent.webm": f"{VP9} -pix_fmt yuva420p",
    "live.webm": f"{VP9} -live 1",
    "a.mkv": H264,
    "a.ts": H264,
}


@pytest.mark.parametrize("name", ZEROED)
def test_a_partly_zeroed_video_is_refused(tmp_path, name):
    path = make_clip(tmp_path / name, 10, 40, ZEROED[name], "192x128")
    whole = path.read_bytes()
    assert "reason" not in pixels("video", path)[0]
    for first, last in [(15, 100), (10, 95), (50, 60), (90, 100)]:  # per cent
        start, end = len(whole) * first // 100, len(whole) * last // 100
        path.write_bytes(whole[:start] + bytes(end - start) + whole[end:])
        facts, _ = pixels("video", path)
        assert facts.get("reason") == "video_malformed" and "damaged" in facts["message"], (first, last)


@pytest.mark.parametrize("codec", [f"{H264} -g 10 -x264-params open-gop=1", f"{HEVC}:keyint=10"], ids=["H.264", "HEVC"])
def test_a_clip_cut_from_a_longer_one_is_not_damaged(tmp_path, codec):
    whole = make_clip(tmp_path / "whole.mp4", 10, 60, codec)
    ffmpeg("-ss", 1.5, "-i", whole, "-t", 3, "-c", "copy", tmp_path / "trimmed.mp4")
    assert_sampled_as_by_opencv(tmp_path / "trimmed.mp4")
    stream = make_clip(tmp_path / "whole.ts", 10, 60, codec).read_bytes()
    (tmp_path / "part.ts").write_bytes(stream[len(stream) // 188 // 4 * 188 : len(stream) // 188 * 3 // 4 * 188])
    assert "reason" not in pixels("video", tmp_path / "part.ts")[0]


def test_an_uncompressed_black_video_is_not_damaged(tmp_path):
    source = "color=black:s=96x64:r=2:d=2"
    ffmpeg("-f", "lavfi", "-i", source, "-c:v", "rawvideo", "-pix_fmt", "rgb24", tmp_path / "black.mov")
    assert_sampled_as_by_opencv(tmp_path / "black.mov")


def test_a_live_recording_that_was_broken_off_is_read_as_far_as_it_goes(tmp_path):
    path = make_clip(tmp_path / "live.webm", 2, 20, f"{VP9} -live 1")
    frames, _ = opencv_sample(make_clip(tmp_path / "whole.webm", 2, 20, VP9))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert pixels("video", path)[1].startswith(frames[:8].tobytes())
