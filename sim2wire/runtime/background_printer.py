"""Show lines, such as what firmware prints, without making the loop wait for a terminal."""

import logging
import queue
import threading

_log = logging.getLogger(__name__)
_MAX_QUEUED_LINES = 1000


class BackgroundPrinter:
    """Prints lines from a thread of its own. It drops new lines while its queue is full."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        # Started now, so that it doesn't inherit the loop's real-time priority.
        self._thread = threading.Thread(target=self._show, daemon=True)
        self._thread.start()

    def add(self, line: str) -> None:
        if self._lines.qsize() < _MAX_QUEUED_LINES:
            self._lines.put(line)

    def close(self) -> None:
        self._lines.put(None)
        self._thread.join(1)

    def _show(self) -> None:
        for line in iter(self._lines.get, None):
            _log.info("%s", line)
