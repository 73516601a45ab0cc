"""Runs the examples of the README and docs/, with small stand-ins for the files and arrays that they name."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import zarr

import graph_defs as tf
import lamina
from small_models import EXAMPLES, UNET, parse

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What a page's C examples take as given.
C_SETTINGS = {
    "c-interface": """lamina_context* context; lamina_context_create(NULL, 0, &context);
        float x[6] = {1}, y[6], factor = 2; static _Alignas(64) char workspace[4096];""",
    "formats": """const int64_t image[] = {1, 64, 56, 56}, filter[] = {64, 64, 1, 1};
        const lamina_tensor tensors[] = {{LAMINA_FLOAT32, 4, image}, {LAMINA_FLOAT32, 4, filter}};
        const lamina_input inputs[] = {{LAMINA_TENSOR, .tensors = tensors},
                                       {LAMINA_TENSOR, .tensors = tensors + 1}};
        const lamina_operator conv = {"Conv"}; const lamina_call call = {2, inputs};""",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def with_examples(*languages):
    pages = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def write_tensorflow_models(folder):
    body = tf.function("body", ["x"], {"y": "relu:activations:0"}, tf.node("relu", "Relu", "x"))
    graph = tf.graph(
        tf.placeholder("input", 1, -1, -1, 3), tf.node("logits", "Relu", "input"), functions=[body]
    )
    (folder / "frozen.pb").write_bytes(graph)
    ports = (
        tf.field(1, f"{name}:0") + tf.field(2, 1) + tf.field(3, tf.dims([1, -1, -1, 3]))
        for name in ("input", "logits")
    )
    signature = tf.entries(1, {"image": next(ports)}) + tf.entries(2, {"logits": next(ports)})
    meta = (
        tf.field(1, tf.field(4, "serve")) + tf.field(2, graph) + tf.entries(5, {"serving_default": signature})
    )
    (folder / "saved_model").mkdir()
    (folder / "saved_model/saved_model.pb").write_bytes(tf.field(1, 1) + tf.field(2, meta))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    unet = onnx.load(UNET)
    unet.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(unet, folder / "unet.onnx")
    bert = (
        "(int64[batch, seq] ids) => (logits) { tokens = Gather(table, ids)  logits = MatMul(tokens, table) }"
    )
    onnx.save(parse(bert, table=np.ones((16, 16), np.float32)), folder / "bert.onnx")
    write_tensorflow_models(folder)
    np.save(folder / "slide.npy", np.ones((1, 3, 1024, 1024), np.float32))
    zarr.save_array(str(folder / "slide.zarr"), np.ones((1, 3, 64, 64), np.float32))
    np.save(folder / "photo.npy", np.ones((1, 8, 8, 3), np.float32))
    (folder / "my_device.json").write_text(blocks(ROOT / "docs/targets.md", "json")[0])
    (folder / "examples").symlink_to(EXAMPLES)
    return folder


def shell(line, folder, command):
    path = f"{Path(command).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        line, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )


@with_examples("sh")
def test_commands(page, folder, command):
    """`make test-wheel` covers the lines that build and install."""
    lines = [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("lamina ")
    ]
    for line in lines:
        done = shell(line, folder, command)
        assert done.returncode == 0, f"{line}: {done.stderr}"


@with_examples("console")
def test_transcripts(page, folder, command):
    for block in blocks(page, "console"):
        line, _, shown = block.removeprefix("$ ").partition("\n")
        done = shell(line, folder, command)
        assert (done.stdout + done.stderr).split() == shown.split()


@with_examples("python")
def test_python(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    slide = np.load("slide.npy")
    image = slide[:, :, :256, :256]
    given = {"lamina": lamina, "np": np, "model": lamina.load("unet.onnx"), "path": "bert.onnx", "rank": 1}
    given |= {"slide": slide, "image": image, "feeds": {"image": image}}
    given |= {"weights": np.ones((4, 3, 3, 3), np.float32), "scores": np.arange(9, dtype=np.float32)}
    if page.name == "README.md":
        given = {}  # A new user pastes these as they are.
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), given)


@with_examples("c", "cpp")
def test_c_and_cpp(page, folder, command):
    build = Path(command).parent
    for language, compiler, header in (
        ("c", ["cc"], "lamina.h"),
        ("cpp", ["c++", "-std=c++20"], "lamina.hpp"),
    ):
        for block in blocks(page, language):
            source = folder / f"example.{language}"
            verdict = "return lamina_error_message()[0] != 0;" if language == "c" else ""
            body = f"{C_SETTINGS.get(page.stem, '')}\n{block}{verdict}"
            source.write_text(f"#include <stdio.h>\n#include <lamina/{header}>\nint main() {{ {body} }}")
            flags = [f"-I{ROOT}/include", f"-L{build}", f"-Wl,-rpath,{build}", "-llamina"]
            subprocess.run([*compiler, source, *flags, "-o", folder / "example"], check=True)
            subprocess.run([folder / "example"], cwd=folder, check=True)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "bench/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
