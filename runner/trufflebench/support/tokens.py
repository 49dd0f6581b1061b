"""Exact `o200k_base` token counts."""

from functools import lru_cache
from pathlib import Path

from trufflebench.support.environment import changed_environment

TOKENIZER = "o200k_base"
VOCABULARY_VARIABLE = "TIKTOKEN_CACHE_DIR"
# The only name that tiktoken looks for there: the SHA-1 of the vocabulary's download address.
VOCABULARY_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"


_LONGEST_TOKEN_BYTES = 128


class Tokenizer:
    def __init__(self, vocabulary_directory: Path) -> None:
        """Load from a directory that `sources.vocabulary` filled, so with no download."""
        import tiktoken

        # tiktoken takes the place of its vocabulary from the environment alone.
        with changed_environment({VOCABULARY_VARIABLE: str(vocabulary_directory)}):
            self._encoding = tiktoken.get_encoding(TOKENIZER)
        # Each of a call's two streams is encoded twice: to count it, and then to clip it.
        self._encode = lru_cache(maxsize=2)(self._split)

    def count(self, output: bytes) -> int | None:
        """The tokens in `output`, or None where no exact count exists."""
        tokens = self._encode(output)
        return None if tokens is None else len(tokens)

    def clip(self, text: bytes, limit: int) -> tuple[bytes, int]:
        """The leading tokens of UTF-8 `text` up to a character's end, and their own count."""
        end = limit * _LONGEST_TOKEN_BYTES
        while True:
            text = text[:end].decode(errors="ignore").encode()  # less a character that was split
            tokens = self._encode(text)
            if tokens is None:
                end = len(text) // 2
            elif len(tokens) > limit:  # perhaps again: a prefix can take more tokens on its own
                end = len(self._encoding.decode_bytes(tokens[:limit]))
            else:
                return text, len(tokens)

    def close(self) -> None:
        """Frees the vocabulary. It cannot count afterwards, and the next one loads anew."""
        from tiktoken.registry import ENCODINGS

        ENCODINGS.pop(TOKENIZER, None)
        del self._encoding

    def _split(self, output: bytes) -> list[int] | None:
        try:
            # Unlike encode_ordinary, encode reports an overflow of its splitting pattern (on a
            # megabyte of spaces, say) as a ValueError rather than as a Rust panic.
            return self._encoding.encode(output.decode(), disallowed_special=())
        except ValueError:  # that overflow, or bytes that are not UTF-8
            return None
