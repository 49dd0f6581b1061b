"""Reading /proc and cgroup files, ten times a second and so without Python's file objects."""

import os


def read_kernel_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = b""
        while chunk := os.read(descriptor, 8192):
            content += chunk
        return content
    finally:
        os.close(descriptor)
