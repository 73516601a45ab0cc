"""Runs pretrained models in Lamina and ONNX Runtime at several sizes, and prints errors and speed ratios.

The models come from the Hugging Face hub and from the rapidocr package. Exports and conversions go to FOLDER.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bench.compare import print_table
from bench.engines import TOLERANCE, Runner, error, in_new_process, open_engine
from bench.suite import Arrays, Model

ROUNDS = 3
SECONDS_A_ROUND = 0.7
MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
SENTENCE = "A graph compiler works out each shape once, and then runs the model at any size."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˈoʊvɚ ðə lˈeɪzi dˈɑːɡ. "  # noqa: RUF001

Task = Callable[[Runner], Arrays]


@dataclass
class Trial:
    path: Path
    tasks: dict[str, Task]
    """By size. The second one is timed."""
    tolerance: float = TOLERANCE
    difference: Callable[[Arrays, Arrays], float] = error


def call(feeds: Arrays, run: Runner) -> Arrays:
    return run(feeds)


def calls(feeds: dict[str, Arrays]) -> dict[str, Task]:
    return {size: partial(call, each) for size, each in feeds.items()}


def cosine_distance(actual: Arrays, expected: Arrays) -> float:
    """Of the worst token. One rounding that falls the other way moves a quantised model's later values."""
    (got,), (want,) = actual.values(), expected.values()
    cosines = (got * want).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1)
    return float(np.nan_to_num(1 - cosines, nan=np.inf).max())


def loudness_gap(actual: Arrays, expected: Arrays) -> float:
    """The logarithm of the ratio of two sounds' RMS. Infinite unless they are finite and equally long."""
    (got,), (want,) = actual.values(), expected.values()
    if got.shape != want.shape or not np.isfinite(got).all():
        return np.inf
    return float(abs(np.log(got.std() / want.std())))


def minilm_calls() -> dict[str, Task]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def feeds(batch: int, sentences: int) -> Arrays:
        ids = np.array([tokenizer.encode(" ".join([SENTENCE] * sentences)).ids] * batch)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    return calls(
        {"x".join(map(str, each["input_ids"].shape)): each for each in map(feeds, (1, 1, 4), (1, 7, 25))}
    )


def minilm(folder: Path) -> Trial:
    return Trial(Path(hf_hub_download(MINILM, "onnx/model.onnx")), minilm_calls())


def minilm_int8(folder: Path) -> Trial:
    return Trial(
        Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx")), minilm_calls(), 2e-2, cosine_distance
    )


def minilm_float16(folder: Path) -> Trial:
    path = folder / "minilm_float16.onnx"
    if not path.exists():
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(convert_float_to_float16(onnx.load(minilm(folder).path), keep_io_types=True), path)
    return Trial(path, minilm_calls(), 5e-3)


def piper(folder: Path) -> Trial:
    """With both noise scales at zero."""
    ids = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_text())["phoneme_id_map"]

    def feeds(length: int) -> Arrays:
        sounds = [ids[each][0] for sound in ("^" + PHONEMES * 4)[:length] for each in (sound, "_")] + ids["$"]
        scales = np.array([0, 1, 0], np.float32)
        return {"input": np.array([sounds]), "input_lengths": np.array([len(sounds)]), "scales": scales}

    return Trial(
        Path(hf_hub_download(*PIPER)), calls({f"{n} phonemes": feeds(n) for n in (9, 54, 160)}), 2e-3
    )


def kokoro(folder: Path) -> Trial:
    """With a made-up voice. It takes the phases of empty spectral bins, so rounding is its noise."""
    ids = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_text())["model"]["vocab"]
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)

    def feeds(length: int) -> Arrays:
        sounds = [0, *(ids[sound] for sound in (PHONEMES * 2)[:length]), 0]
        return {"input_ids": np.array([sounds]), "style": style, "speed": np.ones(1, np.float32)}

    tasks = calls({f"{n} phonemes": feeds(n) for n in (9, 23, 54)})
    return Trial(Path(hf_hub_download(KOKORO, "onnx/model.onnx")), tasks, np.log(2), loudness_gap)


def kokoro_without_noise(folder: Path) -> Trial:
    """The same, with those phases at zero."""
    noisy, path = kokoro(folder), folder / "kokoro_without_noise.onnx"
    if not path.exists():
        model = onnx.load(noisy.path)
        (phases,) = (node for node in model.graph.node if node.name.endswith("generator/Where_1"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(1, np.float32), "no_phase"))
        phases.input[1] = phases.input[2] = "no_phase"
        onnx.save(model, path)
    return Trial(path, noisy.tasks, 1e-2)


def page(shape: tuple[int, int, int]) -> Arrays:
    """Lines of text, scaled to [-1, 1]."""
    from PIL import Image, ImageDraw, ImageFont

    batch, height, width = shape
    image = Image.new("L", (width, height), "white")
    for top in range(4, height - 30, 64):
        ImageDraw.Draw(image).text((4, top), SENTENCE, font=ImageFont.load_default(30))
    return {"x": np.tile(np.asarray(image, np.float32) / 127.5 - 1, (batch, 3, 1, 1))}


def ocr(kind: str, shapes: list[tuple[int, int, int]], folder: Path) -> Trial:
    package = importlib.util.find_spec("rapidocr")
    assert package is not None and package.origin is not None, "install rapidocr"
    (path,) = Path(package.origin).parent.glob(f"models/*_{kind}_*.onnx")
    return Trial(path, calls({"x".join(map(str, shape)): page(shape) for shape in shapes}), 1e-3)


def exported(name: str, folder: Path) -> Trial:
    path = folder / f"{name}.onnx"
    if not path.exists():
        subprocess.run(
            [sys.executable, "-m", "bench.make", "pretrained", folder, name], check=True, stdout=sys.stderr
        )
    model = Model.read(path)
    sizes = {"x".join(map(str, dims.values())): model.feeds(dims) for dims in model.dims.values()}
    return Trial(path, calls(sizes))


def decode(prompt: list[int], steps: int, run: Runner) -> Arrays:
    """Greedy decoding with a KV cache. Gives the tokens, and the last step's logits."""
    names = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    cache = {f"past.{name}": np.zeros((1, 12, 0, 64), np.float32) for name in names}
    tokens, seen = list(prompt), 0
    for _ in range(steps):
        chunk = {"input_ids": np.array([tokens[seen:]]), "position_ids": np.arange(seen, len(tokens))[None]}
        results = run(chunk | cache | {"attention_mask": np.ones((1, len(tokens)), np.int64)})
        cache, seen = {f"past.{name}": results[f"present.{name}"] for name in names}, len(tokens)
        tokens.append(int(results["logits"][0, -1].argmax()))
    return {"tokens": np.array(tokens), "logits": results["logits"]}


def distilgpt2(folder: Path) -> Trial:
    ids = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json")).encode(SENTENCE).ids
    prompts = (ids[:1], ids, ids * 10)
    tasks: dict[str, Task] = {f"{len(each)}+32 tokens": partial(decode, each, 32) for each in prompts}
    return Trial(exported("distilgpt2", folder).path, tasks)


TRIALS: dict[str, Callable[[Path], Trial]] = {
    **{each.__name__: each for each in (minilm, minilm_int8, minilm_float16, distilgpt2)},
    **{each.__name__: each for each in (piper, kokoro, kokoro_without_noise)},
    "ocr_detection": partial(ocr, "det", [(2, 96, 160), (1, 736, 736), (1, 1280, 960)]),
    "ocr_direction": partial(ocr, "cls", [(1, 48, 100), (6, 48, 192), (2, 48, 320)]),
    "ocr_recognition": partial(ocr, "rec", [(1, 48, 100), (6, 48, 320), (2, 48, 1100)]),
    **{name: partial(exported, name) for name in ("whisper_tiny", "detr_resnet50")},
}


def results(engine: str, trial: Trial, threads: int) -> list[Arrays]:
    run = open_engine(engine, trial.path, threads)
    return [task(run) for task in trial.tasks.values()]


def seconds(engine: str, trial: Trial, threads: int) -> float:
    run, task = open_engine(engine, trial.path, threads), list(trial.tasks.values())[1]
    task(run)
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_A_ROUND:
        start = time.perf_counter()
        task(run)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.pretrained", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TRIALS))
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    engines, rows, all_match = ("lamina", "onnxruntime"), [], True
    for name in args.names or TRIALS:
        trial = TRIALS[name](args.folder)
        ours, theirs = (in_new_process(results, engine, trial, args.threads) for engine in engines)
        worst = max(map(trial.difference, ours, theirs))
        all_match &= worst <= trial.tolerance
        rounds = [
            [in_new_process(seconds, each, trial, args.threads) for each in engines] for _ in range(ROUNDS)
        ]
        mine, peer = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
        verdict = f"{worst:.1e}" + ("" if worst <= trial.tolerance else " (too large)")
        rows.append(
            [name, ", ".join(trial.tasks), verdict, f"{mine:.1f}", f"{peer:.1f}", f"{peer / mine:.2f}"]
        )
        print(*rows[-1], sep="  ", file=sys.stderr)
    print_table(["Model", "Sizes", "Error", "Lamina, ms", "ONNX Runtime, ms", "Ratio"], rows)
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
