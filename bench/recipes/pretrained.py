"""Exports of pretrained models from the Hugging Face hub."""

from typing import Any

import torch
import transformers as hf
from torch import Tensor, nn

from bench.recipes.export import IMAGE, TOKENS, Call, Inputs, Recipe, by_name, export
from bench.recipes.zoo import decoder

__all__ = ["RECIPES", "export"]

EAGER: dict[str, Any] = {"attn_implementation": "eager"}


def distilgpt2() -> Recipe:
    return decoder(hf.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", **EAGER), 12, dynamo=False)


def whisper_tiny() -> Recipe:
    """The encoder, and the decoder on a whole prefix."""
    model = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny", **EAGER)
    inputs: Inputs = {"mel": (["batch", 80, 3000], "normal"), "tokens": (TOKENS, {"int": [0, 50000]})}

    def transcribe(m: nn.Module, mel: Tensor, tokens: Tensor) -> Any:
        # A ready 4-D mask keeps the graph independent of the library's own mask builder.
        places = torch.arange(tokens.shape[1])
        mask = torch.where(places <= places[:, None], 0.0, torch.finfo(torch.float32).min)[None, None]
        return m(mel, decoder_input_ids=tokens, decoder_attention_mask=mask, use_cache=False).logits

    return Recipe(Call(model, transcribe), inputs, ["logits"], {"batch": (1, 1, 2), "seq": (3, 32, 200)})


def detr_resnet50() -> Recipe:
    model = hf.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )

    def detect(m: nn.Module, image: Tensor) -> tuple[Tensor, Tensor]:
        found = m(image)
        return found.logits, found.pred_boxes

    sizes = {"batch": (2, 1, 1), "height": (97, 480, 800), "width": (130, 640, 1066)}
    return Recipe(Call(model, detect), {"image": (IMAGE, "normal")}, ["logits", "boxes"], sizes)


RECIPES = by_name(distilgpt2, whisper_tiny, detr_resnet50)
