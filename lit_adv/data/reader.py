"""Turning image files into samples, beside the model's work."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch
from tqdm.auto import tqdm

from lit_adv.data.images import Preprocessing, UnreadableImageError, file_digest, read_image
from lit_adv.data.layouts import ImageFile
from lit_adv.data.samples import Photo, Sample

_MOST_THREADS = 4  # Each may hold a whole photo.


def say_unreadable(id: str, cause: str) -> None:
    tqdm.write(f"Skipping {id}, which is unreadable: {cause}.", file=sys.stderr)


@dataclass(frozen=True)
class Reader:
    """The samples of `files`, in order. Threads decode up to `ahead` of them before they are asked for."""

    files: Iterable[ImageFile]
    labels: Mapping[str, int]
    preprocessing: Preprocessing
    on_unreadable: Callable[[str, str], None] = say_unreadable
    ahead: int = 16

    def __iter__(self) -> Iterator[Sample]:
        threads = ThreadPoolExecutor(min(_MOST_THREADS, torch.get_num_threads()))
        waiting: deque[tuple[ImageFile, Future[Sample]]] = deque()
        try:
            for file in self.files:
                waiting.append((file, threads.submit(self._read, file)))
                if len(waiting) > self.ahead:
                    yield from self._if_readable(*waiting.popleft())
            while waiting:
                yield from self._if_readable(*waiting.popleft())
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _read(self, file: ImageFile) -> Sample:
        image = read_image(file.path)
        photo = Photo((image.height, image.width), self.preprocessing, file_digest(file.path))
        return Sample(file.id, self.preprocessing(image), self.labels.get(file.class_name or ""), photo)

    def _if_readable(self, file: ImageFile, reading: Future[Sample]) -> list[Sample]:
        try:
            return [reading.result()]
        except UnreadableImageError as error:
            self.on_unreadable(file.id, str(error))
            return []
