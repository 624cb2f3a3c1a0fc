"""A Parquet file as sheets."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from radiofix.errors import InputError
from radiofix.flows.readers.sheet import Sheet, check_width, tidy
from radiofix.flows.readers.sources import Source

BLOCK_CELLS = 2_000_000
MAX_CELLS = 1_000_000_000  # what 4 GiB of text would hold


def read_parquet(source: Source) -> Iterator[Sheet]:
    try:
        with pq.ParquetFile(source.path) as file:
            names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
            names = [name for name in names if not name.startswith("__index_level_")]
            check_width(source.name, len(names))
            if not 0 < file.metadata.num_rows * len(names) <= MAX_CELLS:
                raise InputError(f"{source.name} has no rows of data, or over {MAX_CELLS:,} cells, which is the limit.")
            first = 1
            for block in file.iter_batches(BLOCK_CELLS // len(names), columns=names):
                cells = pa.table([column.cast(pa.string()) for column in block.columns], names=block.column_names)
                line = np.arange(first, first := first + len(cells), dtype=np.int32)
                yield Sheet(source.name, "", list(map(tidy, block.column_names)), cells, line)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source.name} cannot be read as Parquet: {error}") from None
