"""Runs rapidocr and silero-vad, unchanged, on ONNX Runtime and on Lamina, and compares their results.

python -m bench.drop_in ocr [--model RECOGNISER.onnx] [--input IMAGE]
python -m bench.drop_in vad [--model VAD.onnx] --input SPEECH.wav

By default the models are those in the packages, and the image is drawn text.
The sound is 16-bit mono at 16 kHz.
"""

import argparse
import importlib
import multiprocessing
import sys
import wave
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

_TOLERANCE = 1e-3
_LINES = (
    "Compile a model once",
    "and run it at any size,",
    "within 256 MiB of memory.",
    "Invoice 2041: $1,386.50",
)

Findings = tuple[dict[str, Any], list[float]]
"""What must be equal, and the scores, which must be close."""


def drawn_text() -> Any:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (640, 320), "white")
    for row, line in enumerate(_LINES):
        ImageDraw.Draw(image).text((30, 30 + 70 * row), line, "black", ImageFont.load_default(28 + 4 * row))
    return np.asarray(image)


def read_text(model: str | None, image: str | None) -> Findings:
    import rapidocr

    settings = {"Global.log_level": "error"} | ({"Rec.model_path": model} if model else {})
    result = rapidocr.RapidOCR(params=settings)(image or drawn_text())
    if not result.txts:
        raise SystemExit("no text was found")
    return {"text": result.txts, "boxes": result.boxes.tolist()}, list(result.scores)


def find_speech(model: str | None, sound: str) -> Findings:
    import silero_vad
    import torch

    with wave.open(sound) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, 16000):
            raise SystemExit(f"{sound} is not 16-bit mono at 16 kHz")
        samples = torch.from_numpy(np.frombuffer(file.readframes(-1), "<i2") / np.float32(32768))
    vad = silero_vad.utils_vad.OnnxWrapper(model) if model else silero_vad.load_silero_vad(onnx=True)
    speech = silero_vad.get_speech_timestamps(samples, vad)
    if not speech:
        raise SystemExit("no speech was found")
    return {"speech": speech}, vad.audio_forward(samples, 16000).flatten().tolist()


def findings(engine: str, task: str, model: str | None, source: str) -> Findings:
    sys.modules["onnxruntime"] = importlib.import_module(engine)
    found = read_text(model, source) if task == "ocr" else find_speech(model, source)
    if engine == "lamina" and "onnxruntime.capi" in sys.modules:
        raise SystemExit("ONNX Runtime was loaded after all")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["ocr", "vad"])
    parser.add_argument("--model")
    parser.add_argument("--input")
    arguments = parser.parse_args()
    if arguments.task == "vad" and not arguments.input:
        parser.error("vad needs --input")

    results = []
    for engine in ("onnxruntime", "lamina"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(
                process.submit(findings, engine, arguments.task, arguments.model, arguments.input).result()
            )
        print(f"{engine}: {results[-1][0]}", flush=True)
    (expected, expected_scores), (found, scores) = results
    if found != expected:
        raise SystemExit("the results differ")
    difference = np.abs(np.subtract(scores, expected_scores)).max()
    print(f"the same results; {len(scores)} scores differ by at most {difference:.2g}")
    if not difference <= _TOLERANCE:
        raise SystemExit("the scores differ")


if __name__ == "__main__":
    main()
