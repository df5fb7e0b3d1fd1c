"""Categorical columns in a folder of files."""

import pandas as pd

from sslspark.io.files import read_table


def test_parts_whose_categories_together_outgrow_their_indices(tmp_path):
    names = [[f"{part}{number}" for number in range(100)] for part in "ab"]
    for number, own in enumerate(names):
        pd.DataFrame({"shop": pd.Categorical(own)}).to_parquet(tmp_path / f"part-{number}.parquet")
    assert read_table(tmp_path)["shop"].to_pylist() == names[0] + names[1]
