"""Embeds sentences with the pretrained all-MiniLM-L6-v2, and compares the result with ONNX Runtime's.

One load serves every length and batch size. The first run downloads the model (90 MB).

    pip install . huggingface_hub tokenizers onnxruntime
    python examples/sentence_embeddings.py
"""

import sys
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import lamina

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-4

SENTENCES = [
    "Hello.",
    "A cat is asleep on the windowsill.",
    "The kitten dozes in the sun by the window.",
    "The central bank left interest rates unchanged on Thursday, citing slower growth abroad.",
    "Before the tide turned, the crew hauled in the last of the nets, sorted the catch by size, and set a "
    "course for the harbour, where the market would open at five and the first buyers were already waiting.",
]


def tokenize(tokenizer: Tokenizer, sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def pool(tokens: NDArray[Any], mask: NDArray[np.int64]) -> NDArray[Any]:
    """One unit vector a sentence, in the direction of the mean of its tokens."""
    total: NDArray[Any] = (tokens * mask[:, :, None]).sum(axis=1)
    total /= np.linalg.norm(total, axis=1, keepdims=True)
    return total


def main() -> int:
    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # To the longest sentence of each batch.
    tokenizer.enable_truncation(512)

    model = lamina.load(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    print(model)

    essay = " ".join(SENTENCES * 4)
    batches = [[sentence] for sentence in [*SENTENCES, essay]] + [SENTENCES[:2], [essay, "Hello."], SENTENCES]
    agree = True
    print("\nbatch  tokens  largest difference from ONNX Runtime: in tokens, in sentences")
    for sentences in batches:
        feeds = tokenize(tokenizer, sentences)
        mask = feeds["attention_mask"]
        tokens = model.run(feeds)["last_hidden_state"]
        embeddings = pool(tokens, mask)

        (expected,) = session.run(["last_hidden_state"], feeds)
        errors = np.abs(tokens - expected).max(), np.abs(embeddings - pool(expected, mask)).max()
        agree &= all(error <= TOLERANCE for error in errors)
        print(f"{mask.shape[0]:5}  {mask.shape[1]:6}  {errors[0]:.1e}  {errors[1]:.1e}")

    print(f"\nSimilarity to {SENTENCES[1]!r}:")
    for sentence, similarity in zip(SENTENCES, embeddings @ embeddings[1], strict=True):
        print(f"{similarity:6.2f}  {sentence[:90]}")
    print(f"\n{'All' if agree else 'NOT all'} results are within {TOLERANCE:.0e} of ONNX Runtime's.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
