"""Trains small byte-level BPE tokenizers and writes them as the published models store theirs."""

import json
import string
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from .json_files import JsonObject, write_json
from .prompts import CODE_COUNT, LETTER_PAIRS, MEDIA_TOKENS, THINK_BLOCK

_QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN35_PATTERN = _QWEN2_PATTERN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_LLAMA3_PATTERN = _QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_LEARNED_TOKENS = 560  # the 256 bytes included
_SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_LLAMA3_TOKENS = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
_PLAIN_ADDED_TOKENS = ["<tool_call>", "<think>", "</think>"]
_CONFIG_ONLY_TOKEN = "<|audio_start|>"
_DROPPED_BYTE = "\u0104"  # how a byte-level vocabulary spells 0x04
_UNREACHABLE_PAIR = "AC"
# No merge leads to these, so only `ignore_merges` finds them. The last is too long to be a piece.
_WHOLE_WORDS = [" déjà", "Führer", "Cutting", " December", "'ll", "\r\n", "!?", "14", "123", "2024"]
_LLAMA3_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}<|start_header_id|>{{ turn.role }}<|end_header_id|>\n\n"
    "{% if loop.first %}Cutting Knowledge Date: December 2023\n"
    "Today Date: {{ date_string or strftime_now('%d %b %Y') }}\n\n{% endif %}"
    "{{ turn.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
_CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nTHINK{% endif %}"
)


@dataclass(frozen=True)
class TinyTokenizer:
    """Each style keeps the oddities of the files that it stands for.

    qwen2   as qwen3, but the chat template has no think block.
    qwen3   merges as pairs; added tokens after the vocabulary; chat_template.jinja.
    qwen35  the same, but the files name a split pattern that is not in effect, and one token is only in the config.
    smollm  GPT2Tokenizer; merges as strings; added tokens first; a byte missing; a digit splitter that is not in
            effect; the chat template inside tokenizer_config.json.
    llama3  the generic class, so the whole file is in effect: no normalizer, up to three digits a piece,
            `ignore_merges`, and a post-processor that adds a first token; a chat template that writes the date.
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
        elif self.style == "llama3":
            self._finish_llama3(document, config)
        else:
            self._finish_qwen(document, config)
            if self.with_template:
                template = _CHAT_TEMPLATE.replace("THINK", "" if self.style == "qwen2" else THINK_BLOCK)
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
            pattern = Regex({"qwen35": _QWEN35_PATTERN, "llama3": _LLAMA3_PATTERN}.get(self.style, _QWEN2_PATTERN))
            to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            if self.style != "llama3":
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
        if self.style == "llama3":
            return _as_llama3(document)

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

    def _finish_llama3(self, document: JsonObject, config: JsonObject) -> None:
        del config["add_prefix_space"], config["pad_token"]
        config["bos_token"], config["eos_token"] = "<|begin_of_text|>", "<|eot_id|>"
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        config["added_tokens_decoder"] = _added_tokens_decoder(document["added_tokens"])
        config["chat_template"] = _LLAMA3_TEMPLATE

    def _finish_qwen(self, document: JsonObject, config: JsonObject) -> None:
        config["tokenizer_class"] = "Qwen2Tokenizer"
        config["unk_token"] = None
        if self.style == "qwen35":
            config["pretokenize_regex"] = _QWEN35_PATTERN
        if self.style == "qwen35" and self.with_codes:
            added = document["added_tokens"]
            extra = added[0] | {"id": added[-1]["id"] + 1, "content": _CONFIG_ONLY_TOKEN}
            config["added_tokens_decoder"] = _added_tokens_decoder([*added, extra])


def _as_llama3(document: JsonObject) -> Any:
    vocabulary = document["model"]["vocab"]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    for word in _WHOLE_WORDS:
        vocabulary.setdefault(to_bytes.pre_tokenize_str(word)[0][0], len(vocabulary))
    document["model"]["ignore_merges"] = True
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.add_special_tokens(_LLAMA3_TOKENS)
    first = _LLAMA3_TOKENS[0]
    add_first = processors.TemplateProcessing(f"{first} $A", special_tokens=[(first, tokenizer.token_to_id(first))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), add_first])
    return tokenizer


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
