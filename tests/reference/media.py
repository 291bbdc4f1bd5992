"""Decodes a request's images and videos, and has Transformers' processors turn them into patches and placeholders."""

import base64
import io
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy
import torch
import transformers
from PIL import Image
from transformers.video_utils import VideoMetadata

from .json_files import JsonObject
from .prompts import MEDIA_TOKENS

# The authors' runtime puts these in place of the budgets in the preprocessor files.
IMAGE_PIXELS = {"shortest_edge": 65_536, "longest_edge": 1_638_400}
FRAME_PIXELS = 200_704
LEAST_VIDEO_PIXELS = 4_096
MOST_FRAMES = 32


@dataclass(frozen=True)
class Visual:
    """One image or video."""

    patches: torch.Tensor
    grid: torch.Tensor  # one row: frame pairs, and patches down and across
    placeholder: str


@dataclass(frozen=True)
class Media:
    images: list[Visual] = field(default_factory=list)
    videos: list[Visual] = field(default_factory=list)

    @property
    def visuals(self) -> list[Visual]:
        return self.images + self.videos

    @property
    def text(self) -> str:
        start, end = MEDIA_TOKENS["vision_start_token_id"], MEDIA_TOKENS["vision_end_token_id"]
        return "".join(start + visual.placeholder + end for visual in self.visuals)


class MediaReader:
    def __init__(self, folder: Path, tokenizer: Any) -> None:
        library: Any = transformers
        self.processor = library.Qwen3VLProcessor(
            image_processor=library.Qwen2VLImageProcessor.from_pretrained(folder),
            video_processor=library.Qwen3VLVideoProcessor.from_pretrained(folder, max_frames=MOST_FRAMES),
            tokenizer=tokenizer,
        )

    def read(self, request: JsonObject) -> Media:
        return Media(
            [self._image(_content(url)) for url in request.get("images", [])],
            [self._video(_content(url)) for url in request.get("videos", [])],
        )

    def _image(self, content: bytes) -> Visual:
        image = Image.open(io.BytesIO(content)).convert("RGB")
        inputs = self.processor.image_processor(images=[image], size=IMAGE_PIXELS, return_tensors="pt")
        return Visual(inputs["pixel_values"], inputs["image_grid_thw"], self.processor.replace_image_token(inputs, 0))

    def _video(self, content: bytes) -> Visual:
        frames, metadata = self._sample_frames(content)
        inputs = self.processor.video_processor(
            videos=[numpy.stack(frames)],
            size={"shortest_edge": LEAST_VIDEO_PIXELS, "longest_edge": FRAME_PIXELS * len(frames)},
            do_sample_frames=False,
            cap_pixels_per_frame=False,
            input_data_format="channels_last",
            return_tensors="pt",
        )
        grid = inputs["video_grid_thw"]
        placeholder = self.processor.replace_video_token({"video_grid_thw": grid, "video_metadata": [metadata]}, 0)
        return Visual(inputs["pixel_values_videos"], grid, placeholder)

    def _sample_frames(self, content: bytes) -> tuple[list[Any], VideoMetadata]:
        """An even number of RGB frames, decoded in order."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(content)
            file.flush()
            capture = cv2.VideoCapture(file.name, cv2.CAP_FFMPEG)
            metadata = VideoMetadata(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), fps=capture.get(cv2.CAP_PROP_FPS))
            wanted = self.processor.video_processor.sample_frames(metadata).tolist()
            frames = {}
            for index in range(wanted[-1] + 1):
                decoded, frame = capture.read()
                if decoded and index in wanted:
                    frames[index] = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            capture.release()
        indices = list(frames)
        if len(indices) % 2:
            indices.append(indices[-1])
        metadata.frames_indices = indices
        return [frames[index] for index in indices], metadata


def _content(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2], validate=True)
