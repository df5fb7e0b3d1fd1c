"""Large blocks as files, under a local master."""

from pathlib import Path

import numpy as np
import pyarrow as pa


def test_files_go_with_their_store_and_a_data_frame_needs_none(spark, open_engine):
    def files():
        return set(Path(spark.sparkContext._temp_dir).glob("sslspark-*/*"))

    engine, before = open_engine("spark"), files()
    tables = engine.scatter([0, 1]).map(lambda first: pa.table({"id": np.arange(first, 400_000, 2)})).keep()
    assert len(files() - before) == 2
    frame = engine.to_frame(tables, spark.range(0).schema)
    engine.__exit__(None, None, None)
    assert files() <= before
    assert frame.selectExpr("sum(id)").first()[0] == sum(range(400_000))
