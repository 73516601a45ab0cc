"""TensorFlow's atrous convolutions become one node. test_tensorflow_rows.py checks their results."""

import pytest

import lamina
from tf_fixtures import storage


@pytest.mark.parametrize("row", storage.read("fusion")["rows"], ids=lambda row: row["name"])
def test_only_a_true_atrous_convolution_loses_its_blocks(row):
    model = lamina.load(row["graphs"][0], input_shapes=row["shapes"], outputs=row["outputs"])
    operators = {entry["node"].split()[0] for entry in model.plan(row["runs"][0]["sizes"])["nodes"]}
    assert ("SpaceToBatchND" not in operators) == row["name"].startswith("atrous")
