"""The memory that a local run would need, from the files' records and their first rows."""

from collections.abc import Sequence
from importlib.util import find_spec

import pyarrow as pa

from sslspark.data.blocks import is_text, plain
from sslspark.data.columns import Columns
from sslspark.errors import InputError
from sslspark.io.formats import Piece
from sslspark.io.memory import available_memory, rlimit_room, shortage
from sslspark.log import RunLog

MOST_SAMPLED_PIECES = 16
FIXED_BYTES = 100_000_000  # the readers' and writers' buffers
FEATURE_COPIES = 4
# The graph and the solver's vectors, and the scores of up to 32 classes, whose number is not yet known.
ROW_BYTES = 600 + 32 * 16
TERM_BYTES_PER_CHARACTER = 1.5
EMBEDDING_BYTES = 4 * 768


def local_bytes(pieces: Sequence[Piece], columns: Columns) -> float:
    """`columns` are resolved."""
    sampled = pieces if pieces[0].known_size() else pieces[:: -(-len(pieces) // MOST_SAMPLED_PIECES)]
    n_rows = sum(piece.estimated_rows() for piece in sampled) * len(pieces) / len(sampled)
    for batch in (batch for piece in pieces for batch in piece.first_batch() if batch.num_rows):
        rows = pa.Table.from_batches([batch])
        features = sum(_feature_bytes(plain(rows[name]), name, columns) for name in columns.features)
        return FIXED_BYTES + n_rows * (ROW_BYTES + (rows.nbytes + FEATURE_COPIES * features) / rows.num_rows)
    return 0


def _feature_bytes(values: pa.Array, name: str, columns: Columns) -> float:
    if name in (columns.text_col or []):
        return EMBEDDING_BYTES * len(values) if columns.embed else TERM_BYTES_PER_CHARACTER * values.nbytes
    if pa.types.is_struct(values.type):
        return values.nbytes
    if hasattr(values.type, "value_field"):
        return 4 * len(values.flatten())
    return values.nbytes / 2 if is_text(values.type) and name == columns.features_col else 4 * len(values)


def is_too_large(name: str, pieces: Sequence[Piece], columns: Columns, log: RunLog) -> bool:
    """Whether the input needs Spark to fit in memory. It is refused if Spark cannot help."""
    if (needed := local_bytes(pieces, columns)) <= (room := available_memory()):
        return False
    cause = shortage(needed, room, f"a local run on {name}")
    if needed > rlimit_room():  # Java reserves gigabytes of addresses, so it would not start either
        raise InputError(f"{cause} under ulimit; raise the limit, or give a cluster with `master`")
    if not find_spec("pyspark"):
        raise InputError(
            f"{cause}; use `effort='fast'`, install sslspark with its [spark] extra, or try `engine='local'`"
        )
    log.warn(f"{cause}, so it runs on Spark, unless `effort='fast'`")
    return True
