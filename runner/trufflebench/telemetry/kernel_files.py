"""Reading /proc and /sys."""

import os


def read_kernel_file(path: str) -> bytes:
    """Without Python's file objects, since the sampler reads many ten times a second."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(descriptor, 8192):
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def read_words(path: str) -> list[str]:
    """Empty if the file cannot be read."""
    try:
        return read_kernel_file(path).decode().split()
    except OSError:
        return []


def read_table(path: str) -> dict[str, int]:
    """A file with a name and a number on each line."""
    words = read_words(path)
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
