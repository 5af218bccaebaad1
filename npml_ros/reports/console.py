"""The live line."""

import math
import shutil
import sys
import time

_TERMINAL_SECONDS, _LOG_SECONDS = 0.08, 5.0


class LiveLine:
    """One line that is rewritten on a terminal. A log gets a new one now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stdout.isatty()
        self._shown, self._state = -math.inf, ""

    def show(self, seconds: float, state: str, error: float, reason: str = "") -> None:
        """Show arm time, the tracker's state, the error in m (or NaN) and the state's reason."""
        now, interval = time.monotonic(), _TERMINAL_SECONDS if self._terminal else _LOG_SECONDS
        if state == self._state and now - self._shown < interval:
            return
        self._shown, self._state = now, state
        figure = f"error {1e3 * error:5.2f} mm  " if math.isfinite(error) else ""
        line = f"{max(seconds, 0):6.1f} s  {state:<9}  {figure}{reason}".rstrip()
        if self._terminal:
            print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", flush=True)
        else:
            print(line, flush=True)

    def close(self) -> None:
        """Leave the last line standing."""
        if self._terminal and self._state:
            print()
