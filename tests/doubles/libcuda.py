"""A fake libcuda.so.1, with cuda.h's signatures, codes and names."""

import functools
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.doubles.nvml import UUIDS

SOURCE = """
#include <stdlib.h>
#include <string.h>

static const char *NAMES[] = {%(names)s};
static const unsigned char BYTES[][16] = {%(bytes)s};
static int shown[8], count, is_ready;

int cuInit(unsigned flags) {
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (flags) return 1;
    if (%(result)d) return %(result)d;
    for (int card = count = 0; card < sizeof NAMES / sizeof *NAMES; card++)
        if (!mask || strstr(mask, NAMES[card])) shown[count++] = card;
    is_ready = count;
    return count ? 0 : 100;
}
int cuDeviceGetCount(int *answer) { return is_ready ? (*answer = count, 0) : 3; }
int cuDeviceGet(int *device, int ordinal) {
    return !is_ready ? 3 : ordinal < count ? (*device = ordinal, 0) : 101;
}
int cuDeviceGetUuid(void *answer, int device) {
    return is_ready ? (memcpy(answer, BYTES[shown[device]], 16), 0) : 3;
}
int cuGetErrorName(int code, const char **text) {
    *text = code == 100 ? "CUDA_ERROR_NO_DEVICE" : code == 802 ? "CUDA_ERROR_SYSTEM_NOT_READY"
        : code == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : NULL;
    return !*text;
}
int cuGetErrorString(int code, const char **text) {
    *text = code == 100 ? "no CUDA-capable device is detected"
        : code == 802 ? "system not yet initialized"
        : code == 803 ? "system has unsupported display driver / cuda driver combination" : NULL;
    return !*text;
}
"""

_BUILT = tempfile.TemporaryDirectory(prefix="libcuda-")


@functools.cache
def build_libcuda(init_result=0, uuids=UUIDS, more_source=""):
    """The library's path. Its `cuInit` gives `init_result`, or else finds those cards."""
    if not shutil.which("cc"):
        pytest.skip("the fake CUDA driver needs a C compiler")
    identities = (uuid.UUID(name.removeprefix("GPU-")).bytes for name in uuids)
    source = SOURCE % {
        "result": init_result,
        "names": ", ".join(f'"{name}"' for name in uuids),
        "bytes": ", ".join(f"{{{', '.join(map(str, it))}}}" for it in identities),
    }
    library = Path(tempfile.mkdtemp(dir=_BUILT.name), "libcuda.so.1")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=(source + more_source).encode(), check=True)
    return library
