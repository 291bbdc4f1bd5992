"""Answers requests with Transformers' Qwen3_5Model: the `decision3` family, and stock checkpoints with their tower."""

import bisect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

from .json_files import JsonObject, read_json
from .manifest import READOUT
from .media import Media, MediaReader, Visual
from .prompts import (
    THINK_BLOCK,
    Encoding,
    Row,
    StockPrompts,
    load_tokenizer,
    stock_instructions,
    stock_options,
    stock_question_text,
    stock_state_text,
)
from .questions import Question, read_questions
from .runner import Result, load_model

NONCAUSAL = "noncausal_full_attention"


@dataclass(frozen=True)
class MediaEncoding(Encoding):
    reversed_rows: dict[str, Row]  # of the choices, when orders are averaged
    state_tokens: int
    media: Media


def has_tower(folder: Path) -> bool:
    return "vision_config" in read_json(folder / "config.json")


def header_text(questions: list[Question]) -> str:
    lines = ["Questions in this request:"]
    for number, question in enumerate(questions, 1):
        lines.append(f"{number}. {stock_instructions(question)}")
        if question.type != "noul":
            lines += [f"   - {option}" for option in stock_options(question).values()]
    return "\n".join(lines) + "\n\n"


def visible_keys(mode: str, length: int, state_tokens: int) -> torch.Tensor:
    """Whether each query, down, sees each key, across."""
    query, key = torch.arange(length)[:, None], torch.arange(length)[None, :]
    in_question = query >= state_tokens
    return {
        NONCAUSAL: torch.ones(length, length, dtype=torch.bool),
        "prefix_bidir": in_question | (key < state_tokens),
        "prefix_causal": in_question | (key <= query),
        "causal": key <= query,
    }[mode]


class Decision3Prompts:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = load_tokenizer(folder)
        self.media_reader = MediaReader(folder, self.tokenizer)
        if (folder / READOUT).exists():
            self.decision = read_json(folder / "decision_config.json")
        else:
            codes = StockPrompts(folder).code_ids
            self.decision = {"codes": list(codes), "token_ids": list(codes.values())}
        self.mode: str = self.decision.get("attention_mode", "causal")

    def encode(self, request: JsonObject, *, average_orders: bool = False) -> MediaEncoding:
        questions = read_questions(request)
        media = self.media_reader.read(request)
        preamble = media.text
        if not preamble and self.decision.get("prompt_layout") == "header-v1":
            preamble = header_text(list(questions.values()))
        state_text = stock_state_text(request.get("state"), preamble)

        rows, reversed_rows = {}, {}
        state_tokens = 0
        for name, question in questions.items():
            if not question.needs_model:
                rows[name] = Row(question.type, list(question.options), [], [])
                continue
            rows[name], state_tokens = self._row(state_text, question)
            if average_orders and question.type == "choice":
                backwards = replace(question, options=dict(reversed(question.options.items())))
                reversed_rows[name], _ = self._row(state_text, backwards)

        shared = 0 if self.mode == NONCAUSAL else state_tokens
        own = sum(len(row.ids) - shared for row in [*rows.values(), *reversed_rows.values()] if row.ids)
        return MediaEncoding(rows, shared + own, reversed_rows, state_tokens, media)

    def _row(self, state_text: str, question: Question) -> tuple[Row, int]:
        """The row, and how many of its tokens make the state block."""
        prompt = state_text + stock_question_text(question, self.decision["codes"]) + THINK_BLOCK
        encoded = self.tokenizer(prompt, add_special_tokens=False, return_offsets_mapping=True)
        ids = encoded["input_ids"]
        state_tokens = next(i for i, (_, end) in enumerate(encoded["offset_mapping"]) if end > len(state_text))
        return Row(question.type, list(stock_options(question)), ids, [len(ids) - 1]), state_tokens


class Decision3Runner:
    def __init__(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        self.prompts = Decision3Prompts(folder)
        if (folder / READOUT).exists():
            self.model = load_model(transformers.Qwen3_5Model, folder, dtype)
            self.readout = load_file(folder / READOUT)["weight"]
        else:
            whole = load_model(transformers.Qwen3_5ForConditionalGeneration, folder, dtype)
            self.model = whole.model
            self.readout = whole.lm_head.weight.detach()[self.prompts.decision["token_ids"]].float()

    def answer(self, request: JsonObject, *, batched: bool = False, average_orders: bool = False) -> Result:
        """The tower runs once. With `batched`, the rows run as one left-padded batch, as in the authors' runtime."""
        encoding = self.prompts.encode(request, average_orders=average_orders)
        named = [(name, row) for name, row in [*encoding.rows.items(), *encoding.reversed_rows.items()] if row.ids]
        rows = [row for _, row in named]
        temperature = self._temperature(len(encoding.rows))
        probabilities = {name: dict.fromkeys(row.keys, 0.0 if row.ids else 1.0) for name, row in encoding.rows.items()}
        with torch.inference_mode():
            features = self._run_tower(encoding.media)
            batches = [rows] if batched and rows else [[row] for row in rows]
            hidden = [state for batch in batches for state in self._run_rows(batch, encoding, features)]
            for (name, row), state in zip(named, hidden, strict=True):
                logits = (self.readout[: len(row.keys)] @ state.float()).double() / temperature
                share = 0.5 if name in encoding.reversed_rows else 1.0
                for key, value in zip(row.keys, logits.softmax(0).tolist(), strict=True):
                    probabilities[name][key] += share * value
        return Result(encoding, probabilities)

    def _temperature(self, questions: int) -> float:
        if table := self.prompts.decision.get("temperature_by_questions"):
            return float(table["temperature"][bisect.bisect_left(table["max_questions"], questions)])
        return float(self.prompts.decision.get("temperature", 1.0))

    def _run_tower(self, media: Media) -> torch.Tensor | None:
        """A row for each pad token, in the order of the prompt."""
        if not media.visuals:
            return None
        patches = torch.cat([visual.patches for visual in media.visuals])
        return torch.cat(self.model.get_image_features(patches, _grids(media.visuals)).pooler_output)

    def _run_rows(self, rows: list[Row], encoding: MediaEncoding, features: torch.Tensor | None) -> Any:
        """The final hidden state of each row's last token."""
        width = max(len(row.ids) for row in rows)
        pads = [width - len(row.ids) for row in rows]
        ids = torch.tensor([[0] * pad + row.ids for pad, row in zip(pads, rows, strict=True)])
        is_real = torch.arange(width) >= torch.tensor(pads)[:, None]
        embeddings = self.model.get_input_embeddings()(ids)
        kinds = torch.zeros_like(ids)
        if features is not None:  # without media, a pad token is an ordinary one
            kinds[ids == self.model.config.image_token_id] = 1
            kinds[ids == self.model.config.video_token_id] = 2
            embeddings[kinds > 0] = features.repeat(len(rows), 1)
        positions, _ = self.model.get_rope_index(
            ids,
            mm_token_type_ids=kinds,
            image_grid_thw=_grids(encoding.media.images * len(rows)),
            video_grid_thw=_grids(encoding.media.videos * len(rows)),
            attention_mask=is_real,
        )

        masks = {"linear_attention": is_real if any(pads) else None}
        options = {}
        if self.prompts.mode == NONCAUSAL:  # needs no square mask, which would slow the benchmarks' peer
            masks["full_attention"] = is_real[:, None, None, :] if any(pads) else None
            options["is_causal"] = False
        else:
            squares = [visible_keys(self.prompts.mode, len(row.ids), encoding.state_tokens) for row in rows]
            padded = [functional.pad(square, (pad, 0, pad, 0)) for pad, square in zip(pads, squares, strict=True)]
            masks["full_attention"] = torch.stack(padded)[:, None] | torch.eye(width, dtype=torch.bool)
        output = self.model.language_model(
            inputs_embeds=embeddings, position_ids=positions, attention_mask=masks, use_cache=False, **options
        )
        return output.last_hidden_state[:, -1]


def _grids(visuals: list[Visual]) -> torch.Tensor | None:
    return torch.cat([visual.grid for visual in visuals]) if visuals else None
