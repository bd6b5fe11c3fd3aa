"""Messages and progress on standard error: a progress bar in a terminal, and plain lines in a log.

rich is imported inside functions, since most runs never need it and Python 3.12 has no `lazy import`.
"""

import io
import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

TERMINAL_UPDATE_SECONDS = 0.5
LOG_UPDATE_SECONDS = 15.0


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def format_table(rows: list[list[str]]) -> str:
    """Return the rows as plain text in columns, which stay aligned with double-width characters too."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, brackets in a cell are not markup
    output = io.StringIO()
    Console(file=output, width=sys.maxsize, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


class Progress:
    """Reports the completed fraction of a job and its remaining time. A short job prints nothing."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.is_terminal = sys.stderr.isatty()
        self.bar: rich.progress.Progress | None = None
        self.restart(0.0)

    def restart(self, initial_fraction: float) -> None:
        """Start the clock, for a job of which an earlier process completed initial_fraction."""
        self.start_time = self.last_update_time = time.monotonic()
        self.initial_fraction = initial_fraction

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start_time

    def update(self, fraction: float | None, detail: str = "") -> None:
        """Report the completed fraction, which is None if the job's size is unknown."""
        now = time.monotonic()
        if now - self.last_update_time < (TERMINAL_UPDATE_SECONDS if self.is_terminal else LOG_UPDATE_SECONDS):
            return
        self.last_update_time = now
        parts = [detail] if detail else []
        if fraction and fraction > self.initial_fraction:
            remaining_seconds = self.seconds * max(0.0, 1 - fraction) / (fraction - self.initial_fraction)
            parts.insert(0, f"{min(fraction, 1):.0%}, about {format_duration(remaining_seconds)} left")
        text = f"{self.label}: {', '.join(parts)}"
        if self.is_terminal:
            self.bar = self.bar or start_progress_bar()
            self.bar.update(self.bar.task_ids[0], completed=fraction or 0, description=text, refresh=True)
        else:
            log_message(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar:
            self.bar.stop()


def start_progress_bar() -> "rich.progress.Progress":
    """Return a running bar with one task. Messages on standard error appear above it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
    # Without auto_refresh, whose thread would make it unsafe to fork a worker pool.
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task("", total=1)
    bar.start()
    return bar
