"""`lamina plan --html`, as headless Chromium shows it."""

import html
import json
import re
import shutil
import subprocess

import pytest

import lamina
from small_models import COUNTER, UNET, encode

DIMS = {"batch": 1, "height": 512, "width": 512}
SIZES = [word for name, size in DIMS.items() for word in ("--dim", f"{name}={size}")]

# Runs a test's script after the page's own, and leaves its result in the document.
DRIVER = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(node => node.textContent);
const names = () => texts("#tensors td.name");
function type(text) {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
  return names();
}
const result = JSON.stringify({errors, value: (() => { %s })()});
document.body.append(Object.assign(document.createElement("output"), {textContent: result}));
</script>"""
LISTENER = """<script>
const errors = [];
addEventListener("error", event => errors.push(event.message));
addEventListener("securitypolicyviolation", event => errors.push(event.blockedURI));
</script>"""


@pytest.fixture
def page(tmp_path):
    return tmp_path / "plan.html"


@pytest.fixture
def browse(page, tmp_path):
    browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if browser is None:
        pytest.skip("Chromium is not installed")

    def run(script, *flags):
        driven = tmp_path / "driven.html"
        text = page.read_text("utf-8").replace("<body>", "<body>" + LISTENER, 1)
        driven.write_text(text.replace("</body>", DRIVER % script + "</body>"), "utf-8")
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
        options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        options += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1200,900", *flags]
        done = subprocess.run(
            [browser, *options, "--dump-dom", driven.as_uri()], capture_output=True, timeout=120, check=True
        )
        (output,) = re.findall("<output>(.*)</output>", done.stdout.decode())
        result = json.loads(html.unescape(output))
        assert result["errors"] == []
        return result["value"]

    return run


@pytest.mark.parametrize("target", ["cpu", "ascend"])
@pytest.mark.parametrize("height", [512, (4, 512)])
def test_segments_account_for_the_working_memory(target, height):
    plan = lamina.load(UNET, dims=DIMS | {"height": height}, memory_budget="2MiB").plan(target=target)
    (segment,) = plan["segments"]
    buffers = segment["buffers"]
    assert max(each["offset"] + each["bytes"] for each in buffers) <= plan["working_bytes"]
    for step in range(len(segment["steps"])):
        live = sorted((b["offset"], b["bytes"]) for b in buffers if b["first"] <= step <= b["last"])
        assert all(a[0] + a[1] <= b[0] for a, b in zip(live, live[1:], strict=False))  # noqa: RUF007
    placed = {name: each["offset"] for each in buffers for name in each["tensors"]}
    assert placed == {name: t["offset"] for name, t in plan["tensors"].items() if t["place"] == "arena"}


def test_the_page_shows_the_plan(cli, page, browse):
    plan = json.loads(cli("plan", UNET, *SIZES, "--memory-budget", "2MiB", "--html", page, "--json").stdout)
    assert not re.search(r"https?:|\bsrc=|\bhref=|@import|url\(", page.read_text())
    shown = browse("""
        const before = {names: names(), buffers: all(".buffer").length, budget: texts(".budget-label"),
            groups: texts("#groups td.name"), rules: texts("#rules li"), notices: texts("#notices p")};
        const found = type("JOIN arena"), lit = all(".buffer:not(.dimmed)").length, nothing = type("no such");
        all(".buffer:not(.scratch)")[0].dispatchEvent(new Event("click"));
        const picked = names();
        for (const [kind, clientX] of [["pointerdown", 300], ["pointerup", 500]])
            byId("memory").dispatchEvent(new PointerEvent(kind, {clientX}));
        return {...before, found, lit, nothing, picked, zoomed: all(".buffer").length};""")
    tensors, buffers = plan["tensors"], plan["segments"][0]["buffers"]
    assert sorted(shown["names"]) == sorted(tensors)
    sizes = [tensors[name]["bytes"] for name in shown["names"]]
    assert sizes == sorted(sizes, reverse=True)
    assert shown["buffers"] == len(buffers) > shown["zoomed"] > 0
    assert shown["budget"] == ["budget 2 MiB"] and shown["notices"] == []
    assert shown["groups"][0] == plan["groups"][0]["tensor"]
    assert "height % 4 == 0" in shown["rules"]
    assert set(shown["found"]) == {name for name in tensors if "join" in name} != set()
    assert 0 < shown["lit"] < len(buffers) and shown["nothing"] == []
    assert set(shown["picked"]) == set(next(each["tensors"] for each in buffers if each["tensors"]))


def test_names_stay_text(page, browse):
    hostile = [b"</script><img src=x onerror=errors.push(1)>", b"<!--<script>", b"{{data}}", b"__proto__"]
    hostile += [b"bad\xff", b"bad\xfe", "a\u202eb\x1b[2J\n".encode()]
    marks = [chr(ord("A") + index) * len(name) for index, name in enumerate(hostile)]
    nodes = " ".join(f"[{b}] {b} = Softmax({a})" for a, b in zip(marks, [*marks[1:], "y"], strict=True))
    model = encode(f"(float[{marks[0]}, 4] {marks[0]}) => (y) {{ {nodes} }}")
    for mark, name in zip(marks, hostile, strict=True):
        model = model.replace(mark.encode(), name)
    path = page.with_name("<b>model.onnx")
    path.write_bytes(model)
    lamina.load(path, dims={hostile[0].decode(): 2}).plan(html=page)
    shown = browse("""
        for (const box of all(".buffer")) box.dispatchEvent(new PointerEvent("pointermove"));
        return {names: names(), found: type("<img"), title: texts("h1"), markup: all("img, b").length};""")
    escaped = ["bad\ufffd", "bad\ufffd#2", r"a\u{202e}b\u{1b}[2J\u{a}", "y"]
    assert sorted(shown["names"]) == sorted([name.decode() for name in hostile[:4]] + escaped)
    assert shown["found"] == [hostile[0].decode()]
    assert shown["title"] == ["<b>model.onnx"] and shown["markup"] == 0


@pytest.mark.parametrize(
    "graph", [COUNTER, "(float[9] x) => (y) { a = Softmax(x) b = NonZero(a) y = Neg(b) }"]
)
def test_an_incomplete_plan_says_so(page, browse, graph):
    lamina.load(encode(graph)).plan(html=page)
    notices, figures = browse('return [texts("#notices p"), texts("#figures .value")];')
    assert "incomplete" in notices[0] and figures[0].startswith("\u2265")


def test_thousands_of_tensors(page, browse):
    nodes = " ".join(f"t{index + 1} = Softmax(t{index})" for index in range(3000))
    lamina.load(encode(f"(float[8, 8] t0) => (t3000) {{ {nodes} }}")).plan(html=page)
    shown = browse("""
        const first = names().length, count = byId("count").textContent;
        byId("more").click();
        return [count, first, names().length, type("t2999")];""")
    assert shown == ["3,001 of 3,001 stored tensors", 200, 1200, ["t2999"]]


def test_a_page_that_cannot_be_written(cli, tmp_path):
    done = cli("plan", UNET, *SIZES, "--html", tmp_path / "missing" / "plan.html", status=1)
    assert "missing/plan.html" in done.stderr and done.stdout == ""
