"""A socket in front of the real Docker engine, whose connections a test can cut."""

import select
import socket
import threading
from contextlib import suppress


class EngineRelay:
    def __init__(self, path, engine_socket):
        self.address = f"unix://{path}"
        self._engine_socket = engine_socket
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._open = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in self._open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(self._engine_socket)
                self._open += [near, far]
                threading.Thread(target=self._relay, args=(near, far), daemon=True).start()

    def _relay(self, near, far):
        with near, far, suppress(OSError):
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (far if source is near else near).sendall(data)
