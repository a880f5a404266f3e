"""Progress reports and timings, which are the stages' only side effects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

from PIL import Image
from tqdm import tqdm


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float  # 0..1, of the whole transfer.
    preview: Callable[[], Image.Image] | None = None  # Renders the current result at a small size.


type Watcher = Callable[[Progress], None]


@dataclass(frozen=True, eq=False)
class Monitor:
    """Receives one transfer's progress and timings."""

    watch: Watcher | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # By stage.

    def report_progress(
        self, stage: str, done: float, preview: Callable[[], Image.Image] | None = None
    ) -> None:
        if self.watch:
            self.watch(Progress(stage, done, preview))


@contextmanager
def time_stage(stage: str, *timings: dict[str, float]) -> Iterator[None]:
    """Add the block's duration to `timings`, divided equally among them."""
    start = perf_counter()
    yield
    for seconds in timings:
        seconds[stage] = seconds.get(stage, 0) + (perf_counter() - start) / len(timings)


@contextmanager
def open_progress_bar(is_enabled: bool) -> Iterator[Watcher]:
    """A watcher that draws a bar, if `is_enabled` and stderr is a terminal."""
    layout = "{desc:10}{percentage:3.0f}% {bar}"
    with tqdm(total=1, bar_format=layout, leave=False, disable=None if is_enabled else True) as bar:

        def update_bar(progress: Progress) -> None:
            bar.set_description_str(progress.stage, refresh=False)
            bar.update(progress.done - bar.n)

        yield update_bar
