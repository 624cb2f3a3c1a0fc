"""A Parquet file as sheets."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import Sheet, check_width, tidy
from radiofix.flows.readers.sources import Source
from radiofix.tables.nested import flatten

BLOCK_CELLS = 2_000_000
BLOCK_ROWS = 5_000  # of a table whose cells hold scans
MAX_CELLS = 1_000_000_000  # what 4 GiB of text would hold


def read_parquet(source: Source) -> Iterator[Sheet]:
    try:
        with pq.ParquetFile(source.path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            is_flat = not any(pa.types.is_nested(kind) for kind in file.schema_arrow.types)
            check_width(source.name, len(names))
            if not 0 < file.metadata.num_rows * len(names) <= MAX_CELLS:
                raise InputError(f"{source.name} has no rows of data, or over {MAX_CELLS:,} cells, which is the limit.")
            first = 1
            for block in file.iter_batches(BLOCK_CELLS // len(names) if is_flat else BLOCK_ROWS, columns=names):
                columns = [one if pa.types.is_nested(one.type) else one.cast(pa.string()) for one in block.columns]
                cells = pa.table(columns, names=block.column_names)
                line = np.arange(first, first := first + len(cells), dtype=np.int32)
                if is_flat:
                    yield Sheet(source.name, "", list(map(tidy, block.column_names)), cells, line)
                else:
                    yield Sheet.from_rows(
                        source.name, list(flatten(zip(line.tolist(), cells.to_pylist(), strict=True)))
                    )
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source.name} cannot be read as Parquet: {error}") from None
