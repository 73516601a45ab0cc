"""Gives the rows that TensorFlow has recorded (see tf_fixtures/make.py) the checks of the operator table."""

import zlib
from types import SimpleNamespace

import numpy as np
import pytest

import lamina
from operator_checks import check_run
from tf_fixtures import storage

FIXTURES = {name: storage.read(name) for name in storage.families() if storage.fixture_path(name).exists()}
ROWS = [
    pytest.param(SimpleNamespace(**row), id=f"{family}-{row['name']}")
    for family, fixture in FIXTURES.items()
    for row in fixture["rows"]
]


@pytest.mark.parametrize("family", storage.families())
def test_fixture_is_current(family):
    recorded = FIXTURES.get(family, {}).get("hash")
    assert recorded == storage.rows_hash(family), f"run tests/python/tf_fixtures/make.py {family}"


@pytest.mark.parametrize("row", ROWS)
def test_row(row):
    options = {"input_shapes": row.shapes, "outputs": row.outputs}
    if row.error:
        for run in row.runs:
            with pytest.raises((lamina.InputError, lamina.ModelError), match=row.error):
                lamina.load(row.graphs[0], **options).run(run["feeds"])
        return
    # The second graph lacks the attributes that have their default values.
    models = [lamina.load(graph, threads=index + 1, **options) for index, graph in enumerate(row.graphs)]
    document = lamina.infer_shapes(row.graphs[0], **options)
    rng = np.random.default_rng(zlib.crc32(row.name.encode()))
    for run in row.runs:
        feeds, expected, edge, what = run["feeds"], run["expected"], run["edge"], f"at {run['sizes']}"
        check_run(row, models, document, row.shapes, feeds, row.outputs, expected, edge, rng, what)


@pytest.mark.parametrize("row", [row for row in ROWS if row.id.startswith("arithmetic-dense ")])
def test_a_dense_layer_is_one_kernel(row):
    model = lamina.load(row.graphs[0], input_shapes=row.shapes, outputs=row.outputs)
    assert [entry["node"] for entry in model.plan({"n": 3})["nodes"]] == ["MatMul 'matmul'"]
