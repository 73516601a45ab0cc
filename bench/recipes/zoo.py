"""Eleven common architectures at real widths, on which speed and memory are measured."""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
import transformers as hf
from torch import Tensor, nn

from bench.recipes.export import IMAGE, TOKENS, Call, Inputs, Recipe, by_name, calibrated, export, jittered

__all__ = ["RECIPES", "export"]


def minilm() -> Recipe:
    config = hf.BertConfig(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
        attn_implementation="eager",
    )
    model = jittered(hf.BertModel(config, add_pooling_layer=False))

    def embed(m: nn.Module, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        hidden = m(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]
        weight = mask.unsqueeze(-1).float()
        return hidden, F.normalize((hidden * weight).sum(1) / weight.sum(1).clamp(min=1e-9))

    inputs: Inputs = {
        "input_ids": (TOKENS, {"int": [0, config.vocab_size]}),
        "attention_mask": (TOKENS, "ones"),
        "token_type_ids": (TOKENS, {"int": [0, 2]}),
    }
    return Recipe(
        Call(model, embed),
        inputs,
        ["last_hidden_state", "embedding"],
        {"batch": (1, 1, 32), "seq": (7, 128, 512)},
    )


def decoder(model: nn.Module, kv_heads: int, dynamo: bool) -> Recipe:
    """One step of a causal LM with a KV cache; total = past + seq."""
    names = [f"{i}.{kv}" for i in range(model.config.num_hidden_layers) for kv in ("key", "value")]

    def step(m: nn.Module, ids: Tensor, mask: Tensor, pos: Tensor, *past: Tensor) -> Any:
        kv = hf.DynamicCache()
        for i in range(len(past) // 2):  # update() only creates the layer: no Concat is traced
            kv.update(past[2 * i][:, :, :0], past[2 * i + 1][:, :, :0], i)
            kv.layers[i].keys, kv.layers[i].values = past[2 * i], past[2 * i + 1]
        # A ready 4-D mask keeps the graph independent of the library's own mask builder.
        keys = torch.arange(mask.shape[1])
        visible = (keys <= keys[past[0].shape[2] :, None]) & (mask[:, None, None, :] != 0)
        bias = torch.where(visible, 0.0, torch.finfo(torch.float32).min)
        out = m(input_ids=ids, attention_mask=bias, position_ids=pos, past_key_values=kv)
        return out.logits, *(t for layer in kv.layers for t in (layer.keys, layer.values))

    inputs: Inputs = {
        "input_ids": (TOKENS, {"int": [0, model.config.vocab_size]}),
        "attention_mask": (["batch", "total"], "ones"),
        "position_ids": (TOKENS, {"int": [0, 1024]}),
    }
    inputs |= {f"past.{n}": (["batch", kv_heads, "past", 64], "normal") for n in names}
    sizes = {"batch": (2, 1, 2), "seq": (3, 1, 768), "past": (5, 127, 256), "total": (8, 128, 1024)}
    outputs = ["logits", *(f"present.{n}" for n in names)]
    return Recipe(Call(model, step), inputs, outputs, sizes, dynamo)


def gpt2() -> Recipe:
    config = hf.GPT2Config(n_layer=6, attn_implementation="eager")
    return decoder(jittered(hf.GPT2LMHeadModel(config)), kv_heads=12, dynamo=False)


def llama() -> Recipe:
    config = hf.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=6,
        num_attention_heads=9,
        num_key_value_heads=3,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    return decoder(jittered(hf.LlamaForCausalLM(config)), kv_heads=3, dynamo=True)


def vit() -> Recipe:
    config = hf.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=1000)
    model = Call(jittered(hf.ViTForImageClassification(config)), lambda m, x: m(x).logits)
    return Recipe(
        model, {"image": (["batch", 3, 224, 224], "normal")}, ["logits"], {"batch": (1, 2, 32)}, dynamo=True
    )


def whisper_encoder() -> Recipe:
    encoder = hf.WhisperModel(hf.WhisperConfig(decoder_layers=0)).encoder  # defaults: tiny
    model = Call(jittered(encoder), lambda m, x: m(x)[0])
    return Recipe(
        model, {"mel": (["batch", 80, 3000], "normal")}, ["last_hidden_state"], {"batch": (1, 1, 8)}
    )


def classifier(model: nn.Module, dynamo: bool) -> Recipe:
    sizes = {"batch": (2, 1, 8), "height": (65, 224, 768), "width": (47, 224, 1024)}
    return Recipe(calibrated(model), {"image": (IMAGE, "normal")}, ["logits"], sizes, dynamo)


def resnet18() -> Recipe:
    return classifier(torchvision.models.resnet18(), dynamo=False)


def resnet50() -> Recipe:
    return classifier(torchvision.models.resnet50(), dynamo=True)


def mobilenet_v2() -> Recipe:
    return classifier(torchvision.models.mobilenet_v2(), dynamo=False)


class UNet(nn.Module):
    """Four levels, so height and width must be multiples of 16."""

    def __init__(self, base: int = 32) -> None:
        super().__init__()
        widths = [base << i for i in range(5)]
        self.down = nn.ModuleList(map(self.block, [3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(self.block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(base, 2, 1)

    @staticmethod
    def block(c_in: int, c_out: int) -> nn.Module:
        return nn.Sequential(
            *(
                layer
                for c in (c_in, c_out)
                for layer in (nn.Conv2d(c, c_out, 3, padding=1, bias=False), nn.BatchNorm2d(c_out), nn.ReLU())
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            x = down(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([skip, up(x)], 1))
        return self.head(x)


def unet() -> Recipe:
    return Recipe(
        calibrated(UNet()),
        {"image": ([1, 3, "height", "width"], "normal")},
        ["logits"],
        {"height": (32, 256, 2048), "width": (48, 256, 2048)},
    )


def srnet() -> Recipe:
    layers: list[nn.Module] = []
    for c_in in [3] + [64] * 7:
        layers += [nn.Conv2d(c_in, 64, 3, padding=1), nn.PReLU(64)]
        nn.init.kaiming_normal_(layers[-2].weight, a=0.25)
    body = jittered(nn.Sequential(*layers, nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2)))
    model = Call(body, lambda m, x: m(x) + F.interpolate(x, scale_factor=2, mode="nearest"))
    return Recipe(
        model,
        {"image": ([1, 3, "height", "width"], "normal")},
        ["upscaled"],
        {"height": (17, 180, 1080), "width": (23, 320, 1920)},
    )


def lstm() -> Recipe:
    net = nn.Sequential(
        nn.Embedding(10000, 128),
        nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True),
        nn.Linear(512, 32),
    )
    model = Call(net, lambda m, ids: m[2](m[1](m[0](ids))[0]))
    return Recipe(
        model,
        {"input_ids": (TOKENS, {"int": [0, 10000]})},
        ["logits"],
        {"batch": (2, 1, 16), "seq": (5, 128, 2048)},
    )


RECIPES = by_name(
    minilm, gpt2, llama, vit, whisper_encoder, resnet18, resnet50, mobilenet_v2, unet, srnet, lstm
)
