"""Trains small byte-level BPE tokenizers and writes them as the published models store theirs."""

import json
import string
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from .json_files import JsonObject, write_json
from .prompts import CODE_COUNT, LETTER_PAIRS, MEDIA_TOKENS

_QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN35_PATTERN = _QWEN2_PATTERN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_LEARNED_TOKENS = 560  # the 256 bytes included
_SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_PLAIN_ADDED_TOKENS = ["<tool_call>", "<think>", "</think>"]
_CONFIG_ONLY_TOKEN = "<|audio_start|>"
_DROPPED_BYTE = "\u0104"  # how a byte-level vocabulary spells 0x04
_UNREACHABLE_PAIR = "AC"
_CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nTHINK{% endif %}"
)


@dataclass(frozen=True)
class TinyTokenizer:
    """Each style keeps the oddities of the files that it stands for.

    qwen3   merges as pairs; added tokens after the vocabulary; chat_template.jinja.
    qwen35  the same, but the files name a split pattern that is not in effect, and one token is only in the config.
    smollm  GPT2Tokenizer; merges as strings; added tokens first; a byte missing; a digit splitter that is not in
            effect; the chat template inside tokenizer_config.json.
    """

    style: str
    with_codes: bool = False
    with_template: bool = True
    with_media: bool = False

    def write(self, folder: Path, corpus: list[str]) -> None:
        tokenizer = self._train(corpus)
        document = json.loads(tokenizer.to_str())
        config = {
            "add_prefix_space": False,
            "eos_token": "<|im_end|>",
            "model_max_length": 131072,
            "pad_token": "<|endoftext|>",
        }
        if self.style == "smollm":
            self._finish_smollm(document, config)
        else:
            self._finish_qwen(document, config)
            if self.with_template:
                template = _CHAT_TEMPLATE.replace("THINK", "<think>\n\n</think>\n\n")
                (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        (folder / "tokenizer.json").write_text(text + "\n", encoding="utf-8")
        write_json(folder / "tokenizer_config.json", config)

    def _train(self, corpus: list[str]) -> Any:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.decoder = decoders.ByteLevel()
        if self.style == "smollm":
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        else:
            pattern = Regex(_QWEN35_PATTERN if self.style == "qwen35" else _QWEN2_PATTERN)
            to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            tokenizer.normalizer = normalizers.NFC()
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(pattern, "isolated"), to_bytes])

        trainer_class: Any = trainers.BpeTrainer
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainer_class(vocab_size=_LEARNED_TOKENS, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator(corpus, trainer)
        document = json.loads(tokenizer.to_str())
        if self.with_codes:
            _add_codes(document["model"])
        if self.style == "smollm":
            learned = [token for token in document["model"]["vocab"] if token != _DROPPED_BYTE]
            document["model"]["vocab"] = {token: index for index, token in enumerate(_SPECIAL_TOKENS + learned)}

        tokenizer = Tokenizer.from_str(json.dumps(document))
        tokenizer.add_special_tokens(_SPECIAL_TOKENS + (list(MEDIA_TOKENS.values()) if self.with_media else []))
        if self.style != "smollm":
            tokenizer.add_tokens([AddedToken(token, normalized=False) for token in _PLAIN_ADDED_TOKENS])
        return tokenizer

    def _finish_smollm(self, document: JsonObject, config: JsonObject) -> None:
        digits = {"type": "Digits", "individual_digits": True}
        document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [digits, document["pre_tokenizer"]]}
        document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
        config["tokenizer_class"] = "GPT2Tokenizer"
        config["added_tokens_decoder"] = _added_tokens_decoder(document["added_tokens"])
        config["chat_template"] = _CHAT_TEMPLATE.replace("THINK", "")

    def _finish_qwen(self, document: JsonObject, config: JsonObject) -> None:
        config["tokenizer_class"] = "Qwen2Tokenizer"
        config["unk_token"] = None
        if self.style == "qwen35":
            config["pretokenize_regex"] = _QWEN35_PATTERN
        if self.style == "qwen35" and self.with_codes:
            added = document["added_tokens"]
            extra = added[0] | {"id": added[-1]["id"] + 1, "content": _CONFIG_ONLY_TOKEN}
            config["added_tokens_decoder"] = _added_tokens_decoder([*added, extra])


def _add_codes(model: JsonObject) -> None:
    """Adds enough two-letter tokens for every code, with gaps, and one entry that no merge leads to."""
    vocabulary = model["vocab"]
    pairs = [pair for index, pair in enumerate(LETTER_PAIRS) if index % 11 != 5 and pair != _UNREACHABLE_PAIR]
    for pair in pairs[: CODE_COUNT - len(string.ascii_uppercase)]:
        if pair not in vocabulary:
            vocabulary[pair] = len(vocabulary)
            model["merges"].append(list(pair))
    vocabulary.setdefault(_UNREACHABLE_PAIR, len(vocabulary))


def _added_tokens_decoder(tokens: list[JsonObject]) -> JsonObject:
    return {str(token["id"]): {field: value for field, value in token.items() if field != "id"} for token in tokens}
