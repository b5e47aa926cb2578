"""Keeps the vectors of a project's tools and training instructions, which every scoring run starts by reading."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from curation.files import write_atomically
from curation.text.encoder import Vectors

FILE = ".goldsift-vectors.arrow"


class VectorCache:
    """`encode` must give vectors that half precision holds exactly. The file can be deleted at any time."""

    def __init__(self, folder: Path, encode: Callable[[Sequence[str]], Vectors], probe: str) -> None:
        self._file, self._encode = folder / FILE, encode
        self._used = {probe: encode([probe])[0]}
        self._saved: dict[str, Vectors] = {}
        with suppress(OSError, pl.exceptions.PolarsError):
            frame = pl.read_ipc(self._file.read_bytes())
            self._saved = dict(zip(frame["text"], frame["vector"].to_numpy().view(np.float16), strict=True))
        # Another encoder, or another machine's arithmetic, gives the probe another vector.
        if not np.array_equal(self._saved.get(probe, []), self._used[probe]):
            self._saved = {}

    def encode(self, texts: Sequence[str]) -> Vectors:
        new = [text for text in texts if text not in self._saved]
        fresh = dict(zip(new, self._encode(new), strict=True))
        vectors = np.array([fresh[text] if text in fresh else self._saved[text] for text in texts], dtype=np.float32)
        self._used.update(zip(texts, vectors, strict=True))
        return vectors

    def save(self) -> None:
        """Only what this run used stays, so the file does not grow with the project's history."""
        if not self._used.keys() <= self._saved.keys():
            vectors = np.array(list(self._used.values()), dtype=np.float16).view(np.uint16)
            frame = pl.DataFrame({"text": list(self._used), "vector": vectors})
            write_atomically(self._file, frame.write_ipc(None).getvalue())
