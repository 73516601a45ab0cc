"""TensorFlow's kinds of file, and the choice of inputs and outputs. tf_fixtures/make_files.py makes them."""

import json
import pickle
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import graph_defs
import lamina

UNET = Path(__file__).parents[2] / "examples" / "tiny_unet.onnx"
SHARD = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow")
    with tarfile.open(Path(__file__).with_name("tf_fixtures") / "files.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def recorded(files):
    """Gives the feeds and TensorFlow's results of a case."""
    arrays = dict(np.load(files / "results.npz"))

    def side(prefix):
        return {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}

    return lambda case: (side(f"{case} in "), side(f"{case} out "))


@pytest.fixture
def copy(files, tmp_path):
    return shutil.copytree(files / "v2", tmp_path / "copy")


def assert_same(results, expected):
    assert list(results) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(results[name], value, rtol=1e-5, atol=1e-6)


def names(tensors):
    return [tensor.name for tensor in tensors]


@pytest.mark.parametrize(
    ("path", "signature", "case"),
    [
        ("v1", None, "v1"),
        ("v2", None, "v2"),
        ("v2/saved_model.pb", "serving_default", "v2"),
        ("v2", "compare", "compare"),
        ("v2_pieces", "project", "v2"),
        ("keras", None, "keras"),
        ("checkpoint/model.ckpt.meta", None, "checkpoint"),
        ("loop.pb", None, "loop"),
    ],
)
def test_models_give_tensorflows_results(files, recorded, path, signature, case):
    feeds, expected = recorded(case)
    model = lamina.load(files / path, signature=signature)
    assert names(model.inputs) == list(feeds)
    assert_same(model.run(feeds), expected)


def test_bytes_load_unless_they_need_variables(files, recorded):
    feeds, expected = recorded("loop")
    assert_same(lamina.load((files / "loop.pb").read_bytes()).run(feeds), expected)
    saved = (files / "v2/saved_model.pb").read_bytes()
    feeds, expected = recorded("compare")
    assert_same(lamina.load(saved, signature="compare").run(feeds), expected)
    with pytest.raises(lamina.ModelError, match="loaded by its path"):
        lamina.load(saved)


def test_training_nodes_are_no_outputs(files):
    values = lamina.infer_shapes(files / "training.pb")["values"]
    assert values["y"]["shape"] == ["x_dim0", 2]
    assert {name.split(":")[0] for name in values} == {"x", "labels", "w", "w/read", "logits", "y"}


def test_outputs_carry_the_names_as_asked(files, recorded):
    feeds, expected = recorded("frozen")
    assert names(lamina.load(files / "frozen.pb").outputs) == ["tiled"]
    results = lamina.load(files / "frozen.pb", outputs=["y:0", "halves:1", "hidden", "y"]).run(feeds)
    assert_same(results, {"y:0": expected["y"]} | {key: expected[key] for key in ("halves:1", "hidden", "y")})


def test_outputs_of_a_saved_model_are_keys_or_tensors(files, recorded):
    feeds, expected = recorded("v1")
    results = lamina.load(files / "v1", outputs=["y", "hidden:0"]).run(feeds)
    assert_same(results, {"y": expected["y"], "hidden:0": expected["h"]})


def test_a_tensor_inside_a_call_is_an_output(files, recorded):
    (name,) = (name for name in lamina.infer_shapes(files / "v2")["values"] if name.endswith("/product:0"))
    model = lamina.load(files / "v2", outputs=[name.removesuffix(":0"), "y"])
    product, y = model.run({"x": np.zeros((1, 3), np.float32)}).values()
    assert product.shape == y.shape == (1, 40)
    assert not product.any()
    assert y.any()
    with pytest.raises(lamina.InputError, match="no tensor named"):
        lamina.load(files / "v2", outputs=[name.replace("product", "other")])


def test_a_shape_cuts_the_graph(files, recorded):
    _, expected = recorded("frozen")
    model = lamina.load(files / "frozen.pb", outputs=["y"], input_shapes={"hidden:0": ["rows", 6]})
    assert model.inputs == [("hidden", "float32", ["rows", 6])]
    assert_same(model.run({"hidden": expected["hidden"]}), {"y": expected["y"]})


@pytest.mark.parametrize("name", ["x", "features", "features:0"])
def test_a_signatures_input_is_shaped_by_key_or_tensor(files, name):
    assert lamina.load(files / "v1", input_shapes={name: [7, 3]}).inputs == [("x", "float32", [7, 3])]


def test_a_default_may_be_overridden(files, recorded):
    feeds, expected = recorded("frozen")
    model = lamina.load(files / "frozen.pb")
    assert sorted(names(model.overridable_inputs)) == ["copies", "gain"]
    assert_same(model.run(feeds), {"tiled": expected["tiled"]})
    assert_same(model.run(feeds | {"gain:0": 4, "copies": 1}), {"tiled": 2 * expected["y"]})


@pytest.mark.parametrize(("loaded", "asked"), [("", ":0"), (":0", "")])
def test_calls_take_both_spellings(files, recorded, loaded, asked):
    feeds, expected = recorded("frozen")
    x, y, path = "x" + asked, "y" + asked, files / "frozen.pb"
    model = lamina.load(path, outputs=["y" + loaded], input_shapes={"x" + loaded: ["n", 4]})
    out = np.empty((5, 2), np.float32)
    results = model.run({x: feeds["x"].tolist()}, region={y: np.s_[..., 1:]}, out={y: out})
    assert results[y] is out
    assert_same(results, {y: expected["y"][:, 1:]})
    assert model.input_regions({y: np.s_[1:3]}, {"n": 5}) == {"x": np.s_[1:3, 0:4]}
    assert model.plan({"n": 5}, target="ascend", exact_size=x)["tensors"]["x"]["bytes"] == 80
    assert lamina.infer_shapes(path, explain="hidden" + asked)["explanation"]["tensor"] == "hidden:0"
    with pytest.raises(lamina.InputError, match="'x' is given twice"):
        model.run({"x": feeds["x"], "x:0": feeds["x"]})


def test_the_command_takes_both_spellings(cli, files, recorded, tmp_path):
    feeds, expected = recorded("frozen")
    path, feed = files / "frozen.pb", tmp_path / "x.npy"
    np.save(feed, feeds["x"])
    cli("run", path, "-i", f"x:0={feed}", "--random", "--region", "tiled:0[..., 2:]", "-o", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "tiled.npy"), expected["tiled"][:, 2:], atol=1e-6)
    reports = {
        cli("slice", path, "--shape", "x:0=5,4", "--node", name, "--region", f"{name}[1:2]", "--json").stdout
        for name in ("hidden", "hidden:0")
    }
    assert len(reports) == 1
    shapes = json.loads(cli("shapes", files / "v2", "--signature", "compare", "--json").stdout)
    assert "difference" in shapes["values"]


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("v2", {"signature": "other"}, "its signatures are 'compare', 'count', 'serving_default'$"),
        ("v2_pieces", {}, "choose one with --signature; its signatures are 'compare', 'project'"),
        ("v2", {"outputs": ["z"]}, "no tensor named 'z'; its outputs are 'y'"),
        ("v2", {"input_shapes": {"z": [1]}}, "named 'z'; its inputs are 'x'"),
        ("v2", {"function": "other"}, "its functions are .*__inference_project_"),
        ("frozen.pb", {"signature": "other"}, "it has no signatures"),
        (UNET, {"signature": "other"}, "an ONNX model has no signatures"),
    ],
)
def test_a_wrong_choice_lists_the_right_ones(files, path, options, message):
    with pytest.raises(lamina.InputError, match=message):
        lamina.load(files / path, **options)


def test_a_signature_that_updates_a_variable_is_refused(files):
    with pytest.raises(lamina.UnsupportedError, match="updates a variable"):
        lamina.load(files / "v2", signature="count")


def test_a_function_is_taken_on_its_own(cli, files, recorded):
    listing = cli("shapes", files / "v2", "--function", "?", status=1).stderr
    (function,) = (name for name in listing.split("'") if name.startswith("__inference_compare_"))
    done = cli("shapes", files / "v2", "--function", function, "--shape", "a=n,1", "--shape", "b=5", "--json")
    assert json.loads(done.stdout)["values"]["sub:0"]["shape"] == ["n", 5]
    feeds, expected = recorded("compare")
    results = lamina.load(files / "v2", function=function, outputs=["sub"]).run(feeds)
    assert_same(results, {"sub": expected["difference"]})


def test_require_known_takes_tensorflows_names(files):
    lamina.infer_shapes(files / "loop.pb", require_known=["GatherV2", "AddV2", "Conv2D"])
    with pytest.raises(lamina.ModelError, match=r"ConcatV2 'while/longer': output 'while/longer:0'"):
        lamina.infer_shapes(files / "loop.pb", require_known=["ConcatV2"])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("frozen.pbtxt", "GraphDef in text form.*as_text=False"),
        ("model.keras", r"Keras model.*export\(FOLDER\)"),
        ("checkpoint", "checkpoint, which has variables but no graph"),
        ("checkpoint/checkpoint", "checkpoint, which has variables but no graph"),
        ("checkpoint/model.ckpt", "checkpoint, which has variables but no graph"),
        ("checkpoint/model.ckpt.index", "checkpoint, which has variables but no graph"),
        ("checkpoint/model.ckpt.data-00000-of-00001", "checkpoint, which has variables but no graph"),
        ("v2/variables", "part of a SavedModel; give its folder, '.*v2'"),
        ("v2/" + INDEX, "part of a SavedModel; give its folder, '.*v2'"),
        ("v2/fingerprint.pb", "part of a SavedModel"),
        ("unsigned", "has no signature; save it again"),
    ],
)
def test_other_files_get_advice(files, path, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(files / path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"saved_model.pbtxt": b""}, "SavedModel in text form"),
        ({"saved_model.pb": b"# A comment\nsaved_model_schema_version: 1"}, "SavedModel in text form"),
        ({"saved_model.pb": b"\x89HDF\r\n"}, r"HDF5.*model\.export"),
        ({"9/saved_model.pb": b"", "10/saved_model.pb": b""}, "holds 2 of them; give one, such as '.*10'"),
        ({INDEX: b""}, "has no saved_model.pb"),
        ({}, "no SavedModel; give the path of the model file"),
    ],
)
def test_other_folders_get_advice(tmp_path, contents, message):
    for name, data in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (SHARD, None, "variable 'w.*cannot read its data file 'variables/variables.data-00000-of-00001'"),
        (SHARD, lambda data: data[:100], "is truncated: it has 100 bytes"),
        (SHARD, lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (INDEX, None, "is missing; copy or download the model's whole folder"),
        (INDEX, lambda data: data[:-1], "truncated or damaged"),
        (INDEX, lambda data: data.replace(b"first", b"fir5t"), "a checksum is wrong"),
        (INDEX, lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("saved_model.pb", lambda data: data[:200], "SavedModel is truncated or damaged"),
        ("saved_model.pb", lambda data: data[:-200], "SavedModel is truncated or damaged"),
    ],
)
def test_a_damaged_part_is_named(copy, name, change, message):
    if change:
        (copy / name).write_bytes(change((copy / name).read_bytes()))
    else:
        (copy / name).unlink()
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(copy)


def test_another_models_checkpoint_is_noticed(files, copy):
    shutil.copytree(files / "keras/variables", copy / "variables", dirs_exist_ok=True)
    with pytest.raises(lamina.ModelError, match="checkpoint of another model"):
        lamina.load(copy)


def test_without_a_saver_variables_are_found_by_name(files, recorded, tmp_path):
    folder = shutil.copytree(files / "checkpoint", tmp_path / "copy")
    path = folder / "model.ckpt.meta"
    path.write_bytes(path.read_bytes().replace(b"RestoreV2", b"RestoreV9"))
    feeds, expected = recorded("checkpoint")
    assert_same(lamina.load(path).run(feeds), expected)


def test_without_a_saver_variables_of_one_name_are_not_guessed(copy):
    path = copy / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"RestoreV2", b"RestoreV9"))
    with pytest.raises(lamina.Error, match=r"[Vv]ariable"):
        lamina.load(copy)


@pytest.mark.parametrize("name", ["v1/saved_model.pb", "v2/saved_model.pb", "v1/" + INDEX])
def test_random_damage_gives_an_error_or_a_model(files, tmp_path, name):
    folder = shutil.copytree(files / name.split("/")[0], tmp_path / name.split("/")[0])
    original = (files / name).read_bytes()
    rng = random.Random(name)
    messages = []
    for _ in range(300):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / name).write_bytes(data)
        try:
            lamina.load(folder, threads=1)
        except (lamina.ModelError, lamina.UnsupportedError, lamina.InputError) as error:
            messages.append(str(error))
    assert messages


def fields(message, number):
    """The values of one field of a protocol buffer."""
    stream = iter(message)

    def read(byte):
        return byte if byte < 128 else byte - 128 + (read(next(stream)) << 7)

    found = []
    for byte in stream:
        tag, kind = divmod(read(byte), 8)
        value = read(next(stream)) if kind in (0, 2) else 8 if kind == 1 else 4
        value = value if kind == 0 else bytes(next(stream) for _ in range(value))
        found += [value] if tag == number else []
    return found


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def test_a_loops_exits_are_outputs_if_nothing_else_is(files):
    nodes = fields((files / "loop.pb").read_bytes(), 1)
    last = max(index for index, node in enumerate(nodes) if fields(node, 2) == [b"Exit"])
    graph = b"".join(b"\x0a" + varint(len(node)) + node for node in nodes[: last + 1])
    values = lamina.infer_shapes(graph + b"\x22\x02\x08\x7f")["values"]
    assert values["while/Exit_2"]["shape"] == [3]


def test_fields_may_come_in_any_order(copy, recorded):
    (meta,) = fields((copy / "saved_model.pb").read_bytes(), 2)
    parts = [(number, part) for number in range(7, 0, -1) for part in fields(meta, number)]
    meta = b"".join(varint(number * 8 + 2) + varint(len(part)) + part for number, part in parts)
    (copy / "saved_model.pb").write_bytes(b"\x12" + varint(len(meta)) + meta + b"\x08\x01")
    feeds, expected = recorded("v2")
    assert_same(lamina.load(copy).run(feeds), expected)


def with_checksum(block):
    crc = 0xFFFFFFFF
    for byte in block:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return block + (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def first_block(index):
    return next(index[:end] for end in range(len(index)) if index.startswith(with_checksum(index[: end + 1])))


def index_of(block, compression):
    """A checkpoint's index that has one block."""
    handle = varint(0) + varint(len(block))
    handles = bytes([0, 1, len(handle), 255]) + handle + bytes([0, 0, 0, 0, 1, 0, 0, 0])
    footer = bytes(2) + varint(len(block) + 5) + varint(len(handles))
    blocks = with_checksum(block + bytes([compression])) + with_checksum(handles + b"\0")
    return blocks + footer.ljust(40, b"\0") + (0xDB4775248B80FB57).to_bytes(8, "little")


def snappy(data):
    """Takes turns among the three forms of a repeat."""
    result, at = varint(len(data)), 0
    while at < len(data):
        distance = at - data.rfind(data[at : at + 4].ljust(4, b"?"), 0, at)
        if at == 0:
            result, at = result + bytes([60 << 2, 69]) + data[:70], 70
        elif distance > at:
            result, at = result + bytes([0, data[at]]), at + 1
        else:
            forms = [[1 | distance >> 8 << 5, distance & 255], [14, *distance.to_bytes(2, "little")]]
            result += bytes([*forms, [15, *distance.to_bytes(4, "little")]][at % 3])
            at += 4
    return result


def test_an_index_may_be_compressed(copy, recorded):
    (copy / INDEX).write_bytes(index_of(snappy(first_block((copy / INDEX).read_bytes())), 1))
    feeds, expected = recorded("v2")
    assert_same(lamina.load(copy).run(feeds), expected)


@pytest.mark.parametrize("compression", [0, 1])
def test_damage_behind_a_right_checksum_gives_an_error_or_a_model(files, tmp_path, compression):
    folder = shutil.copytree(files / "v2_pieces", tmp_path / "copy")
    block = first_block((folder / INDEX).read_bytes())
    block = snappy(block) if compression else block
    messages = set()
    for place in range(0, len(block), 2):
        damaged = block[:place] + bytes([random.Random(place).randrange(256)]) + block[place + 1 :]
        (folder / INDEX).write_bytes(index_of(damaged, compression))
        try:
            lamina.load(folder, signature="project", threads=1)
        except (lamina.ModelError, lamina.UnsupportedError) as error:
            messages.add(str(error))
    assert any("damaged" in message for message in messages)
    assert not any("checksum" in message for message in messages)


def shape_attrs(graph, attr="_output_shapes"):
    """The shapes in an attribute, by node. None is an unknown rank or dim."""

    def parse(shape):
        sizes = [sum(fields(dim, 1)) for dim in fields(shape, 2)]
        return None if fields(shape, 3) else [size if size < 2**63 else None for size in sizes]

    return {
        fields(node, 1)[0].decode(): [parse(shape) for shape in fields((fields(value, 1) or [value])[0], 7)]
        for node in fields(graph, 1)
        for entry in fields(node, 5)
        for value in fields(entry, 2)
        if fields(entry, 1) == [attr.encode()]
    }


def test_written_shapes_hold_on_every_trip(cli, files, recorded, tmp_path):
    path = tmp_path / "annotated.pb"
    cli("shapes", files / "loop.pb", "-o", path)
    shapes = shape_attrs(path.read_bytes())
    assert shapes["while/Enter_1"] == [[2]]
    assert shapes["while/Merge_1"][0] == [None]
    assert shapes["while/longer"] == shapes["grown"] == [[None]]
    assert shapes["while/Switch_2"] == [[3], [3]]
    assert shapes["while/row"] == shapes["while/cond/sum"] == [[3]]
    assert shapes["TensorArray"] == [None, None]
    feeds, expected = recorded("loop")
    assert_same(lamina.load(path).run(feeds), expected)

    before = path.read_bytes()
    cli("shapes", path, "-o", path)
    assert path.read_bytes() == before
    nodes = zip(fields((files / "loop.pb").read_bytes(), 1), fields(before, 1), strict=True)
    assert all(annotated.startswith(source) for source, annotated in nodes)


def test_written_shapes_rest_on_no_default(files, tmp_path):
    lamina.infer_shapes(files / "frozen.pb", output_path=tmp_path / "annotated.pb")
    shapes = shape_attrs((tmp_path / "annotated.pb").read_bytes())
    assert shapes["halves"] == [[None, 3], [None, 3]]
    assert shapes["tiled"] == [[None, None]]


@pytest.mark.parametrize("options", [{"dims": {"x_dim0": 7}}, {"input_shapes": {"x": [7, 4]}}])
def test_a_fixed_size_is_written_into_the_placeholder(files, tmp_path, options):
    lamina.infer_shapes(files / "frozen.pb", outputs=["hidden"], output_path=tmp_path / "m.pb", **options)
    graph = (tmp_path / "m.pb").read_bytes()
    assert shape_attrs(graph, "shape")["x"] == [[7, 4]]
    assert shape_attrs(graph)["hidden"] == [[7, 6]]
    assert "y" not in shape_attrs(graph)


def test_a_saved_model_is_written_as_a_folder(cli, files, recorded, tmp_path):
    cli("shapes", files / "v1", "--dim", "x_dim0=2", "-o", tmp_path / "annotated")
    _, served = fields((tmp_path / "annotated/saved_model.pb").read_bytes(), 2)
    assert shape_attrs(fields(served, 2)[0])["product"] == [[2, 140]]
    feeds, expected = recorded("v1")
    assert_same(lamina.load(tmp_path / "annotated").run(feeds), expected)


def test_written_shapes_keep_fixed_dims_that_pass_through_an_int32_shape(cli, tmp_path):
    source, path = tmp_path / "source.pb", tmp_path / "annotated.pb"
    source.write_bytes(
        graph_defs.graph(
            graph_defs.placeholder("x", -1, 3),
            graph_defs.node("sizes", "Shape", "x"),
            graph_defs.constant("one", 1),
            graph_defs.node("y", "Fill", "sizes", "one"),
        )
    )
    cli("shapes", source, "-o", path)
    assert shape_attrs(path.read_bytes())["y"] == [[None, 3]]


def test_a_pickle_notices_other_variables(copy, recorded):
    feeds, expected = recorded("v2")
    pickled = pickle.dumps(lamina.load(copy))
    assert_same(pickle.loads(pickled).run(feeds), expected)
    with (copy / SHARD).open("ab") as shard:
        shard.write(b"more")
    with pytest.raises(lamina.ModelError, match="have changed"):
        pickle.loads(pickled)
