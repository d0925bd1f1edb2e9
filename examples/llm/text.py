"""From text to tokens and back, by the model's own tokenizer."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import jinja2
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre

from llm.checkpoint import ModelError

LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# A GGUF file only names the way in which text is cut into words.
CUTS: dict[str, list[Any]] = {
    "gpt-2": [pre.ByteLevel(False)],
    "smollm": [pre.Digits(True), pre.ByteLevel(False)],
    "llama-bpe": [
        pre.Split(Regex(LLAMA_3_WORDS), "isolated"),
        pre.ByteLevel(False, use_regex=False),
    ],
}


def from_folder(path: Path, transformers: Any) -> tuple[Any, list[int]]:
    """The tokenizer, and the tokens that end a text beside its own."""
    settings = path / "generation_config.json"
    ends = json.loads(settings.read_bytes()).get("eos_token_id") if settings.exists() else None
    made = transformers.PreTrainedTokenizerFast.from_pretrained(path)
    return made, [ends] if isinstance(ends, int) else ends or []


def from_gguf(path: Path, transformers: Any) -> tuple[Any, list[int]]:
    """The same. The reader in `transformers` would need PyTorch."""
    fields = gguf.GGUFReader(path).fields
    stated = {key.rpartition(".")[2]: fields[key].contents() for key in fields if "token" in key}
    tokens, cut = stated["tokens"], stated.get("pre", "gpt-2")
    ends = [stated[key] for key in ("eot_token_id", "eom_token_id") if key in stated]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    special = [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]
    options = {
        "bos_token": tokens[stated["bos_token_id"]],
        "eos_token": tokens[stated["eos_token_id"]],
        "add_bos_token": stated.get("add_bos_token", stated["model"] == "llama" or "llama" in cut),
        "chat_template": stated.get("chat_template"),
        "extra_special_tokens": [
            token
            for token, kind in zip(tokens, stated["token_type"], strict=True)
            if kind in special
        ],
    }
    if stated["model"] == "llama":
        ranked = sorted(tokens, key=lambda token: -stated["scores"][vocabulary[token]])
        pairs = ((token[:at], token[at:]) for token in ranked for at in range(1, len(token)))
        merges = [pair for pair in pairs if all(part in vocabulary for part in pair)]
        return transformers.LlamaTokenizer(vocabulary, merges, **options), ends
    if stated["model"] != "gpt2" or cut not in CUTS:
        raise ValueError(f"its kind is {stated['model']}, {cut}. Name another with --tokenizer")
    merges = [tuple(merge.split(" ")) for merge in stated["merges"]]
    made = transformers.GPT2Tokenizer(vocabulary, merges, unk_token=None, **options)
    made.backend_tokenizer.pre_tokenizer = pre.Sequence(CUTS[cut])
    made.backend_tokenizer.model.ignore_merges = cut == "llama-bpe"
    return made, ends


class Tokenizer:
    def __init__(self, path: Path, is_chat: bool) -> None:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # It would ask for PyTorch.
        import transformers

        try:
            self._inner, ends = (from_folder if path.is_dir() else from_gguf)(path, transformers)
        except Exception as error:  # Its readers share no base class.
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(f"{path} has no tokenizer that can be read: {reason}") from error
        self._is_chat = is_chat and self._inner.chat_template
        self.ends: list[int] = sorted({self._inner.eos_token_id, *ends} - {None})

    def encode(self, prompt: str) -> list[int]:
        turn = {"role": "user", "content": prompt}
        try:
            str.encode(prompt)
            if self._is_chat:
                prompt = self._inner.apply_chat_template(
                    [turn], add_generation_prompt=True, tokenize=False
                )
        except UnicodeError as error:
            raise ModelError("the prompt is not UTF-8") from error
        except jinja2.TemplateError as error:
            raise ModelError(f"the chat template fails: {error}. Try --raw") from error
        return list(self._inner.encode(prompt, add_special_tokens=not self._is_chat))

    def decode(self, tokens: Sequence[int]) -> str:
        """Leaves out a last character whose bytes are not all there yet."""
        text = self._inner.decode(list(tokens), clean_up_tokenization_spaces=False)
        return str(text).rstrip("\N{REPLACEMENT CHARACTER}")
