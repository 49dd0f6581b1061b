"""A container's stdin, stdout and stderr, which the engine carries over one socket."""

from typing import Any

import docker
from docker.utils.socket import STDOUT, SocketError, next_frame_header, read_exactly


class Attachment:
    def __init__(self, client: docker.DockerClient, container_id: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._stream: Any = client.api.attach_socket(container_id, params=streams)
        self._socket = getattr(self._stream, "_sock", self._stream)  # the SDK's wrapper only reads
        self._stderr = b""

    def fileno(self) -> int:
        return int(self._socket.fileno())

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self) -> bytes | None:
        stream, size = next_frame_header(self._socket)
        if size < 0:
            return None
        try:
            data: bytes = read_exactly(self._socket, size)
        except SocketError:
            return None
        if stream == STDOUT:
            return data
        self._stderr += data
        return b""

    def stderr_text(self) -> str:
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        self._stream._response.close()
        self._socket.close()
