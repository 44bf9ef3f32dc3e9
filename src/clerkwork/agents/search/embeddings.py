"""`Embeddings`: a local model that turns texts into vectors, and the file that keeps them."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clerkwork.errors import MissingExtra, UsageError
from clerkwork.text_files import make_private_folder

if TYPE_CHECKING:
    from fastembed import TextEmbedding
    from numpy.typing import NDArray

INDEX_FILE = Path(".clerkwork", "embeddings.db")
_ONNX_FILE = "onnx/model.onnx"
# A crash loses the work on this many texts at most.
_BATCH = 32
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS vectors (collection TEXT, key BLOB, vector BLOB NOT NULL, "
    "PRIMARY KEY (collection, key))"
)
# fastembed's list of models is shared by the whole process.
_loading = threading.Lock()


class Embeddings:
    """Ranks by meaning, on this machine.

    `model` is a name that fastembed lists, or a Hugging Face repository or a folder that has
    `onnx/model.onnx` and pools by the mean. It is loaded, and perhaps downloaded, at the first search.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, index: str | os.PathLike[str] = INDEX_FILE
    ) -> None:
        if not isinstance(model, str | os.PathLike) or not str(model).strip():
            raise UsageError(
                "`embeddings` takes a model's name or folder, such as "
                f"'Xenova/all-MiniLM-L6-v2', not {model!r}."
            )
        if find_spec("fastembed") is None:
            raise MissingExtra("embeddings", "Ranking by meaning")
        self.name = os.fspath(model)
        self.index = Path(index).resolve()
        self._folder = Path(model).resolve() if Path(model).is_dir() else None
        is_path = not isinstance(model, str) or model.startswith((".", "/"))
        if (is_path or self._folder) and not Path(model, _ONNX_FILE).is_file():
            raise UsageError(f"There is no embedding model at {model}: it has no {_ONNX_FILE}.")
        self._model: TextEmbedding | None = None
        self._identity = self.name.lower().encode()

    def _loaded(self) -> "TextEmbedding":
        with _loading:
            if self._model is None:
                try:
                    self._model = self._load()
                except Exception as error:
                    raise UsageError(
                        f"The embedding model {self.name!r} cannot be loaded. Check its name and "
                        f"the network, or give a folder that holds it. {error}"
                    ) from None
            return self._model

    def _load(self) -> "TextEmbedding":
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub.constants import HF_HUB_CACHE

        name = str(self._folder or self.name)
        if name.lower() not in {m["model"].lower() for m in TextEmbedding.list_supported_models()}:
            # The size of a vector is read from the vectors themselves.
            TextEmbedding.add_custom_model(
                name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0, model_file=_ONNX_FILE
            )
        if self._folder:
            with (self._folder / _ONNX_FILE).open("rb") as weights:
                self._identity = hashlib.file_digest(weights, "sha256").digest()
        # fastembed's own default is the temporary folder, which others can write to.
        cache = os.environ.get("FASTEMBED_CACHE_PATH", HF_HUB_CACHE)
        return TextEmbedding(name, cache, specific_model_path=self._folder and str(self._folder))

    def of_query(self, query: str) -> "NDArray[Any]":
        """It is never stored."""
        return _of_length_one(next(iter(self._loaded().query_embed(query))))

    def of_collection(self, collection: str, texts: Sequence[str]) -> "NDArray[Any]":
        """A row for each text. Only new texts are embedded, and those that have gone are erased."""
        import numpy

        self._loaded()
        keys = [hashlib.sha256(self._identity + t.encode(errors="replace")).digest() for t in texts]
        try:
            vectors = self._bring_up_to_date(collection, dict(zip(keys, texts, strict=True)))
        except (sqlite3.Error, OSError) as error:
            raise UsageError(
                f"The index of embeddings at {self.index} cannot be used: {error}. "
                "Delete it to have it built again, or give another `index`."
            ) from None
        return numpy.array([numpy.frombuffer(vectors[key], "<f4") for key in keys])

    def _bring_up_to_date(self, collection: str, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        self.index.parent.parent.mkdir(parents=True, exist_ok=True)
        make_private_folder(self.index.parent)
        with closing(sqlite3.connect(self.index, timeout=60)) as index:
            index.execute("PRAGMA secure_delete = ON")
            index.execute(_SCHEMA)
            query = "SELECT key, vector FROM vectors WHERE collection = ?"
            vectors: dict[bytes, bytes] = dict(index.execute(query, [collection]))
            with index:
                gone = [(collection, key) for key in vectors if key not in texts]
                index.executemany("DELETE FROM vectors WHERE collection = ? AND key = ?", gone)
            new = [key for key in texts if key not in vectors]
            for start in range(0, len(new), _BATCH):
                keys = new[start : start + _BATCH]
                made = self._loaded().passage_embed([texts[key] for key in keys])
                vectors.update(zip(keys, (_of_length_one(v).tobytes() for v in made), strict=True))
                with index:
                    rows = [(collection, key, vectors[key]) for key in keys]
                    index.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        return vectors


def _of_length_one(vector: "NDArray[Any]") -> "NDArray[Any]":
    length = float(vector @ vector) ** 0.5
    unit: NDArray[Any] = vector / (length or 1.0)
    return unit.astype("<f4")


def as_embeddings(given: "Embeddings | str | os.PathLike[str] | None") -> Embeddings | None:
    return given if given is None or isinstance(given, Embeddings) else Embeddings(given)
