"""Narrow, shallow forms of harder architectures. They test coverage; the zoo tests speed."""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
import transformers as hf
from torch import Tensor, nn

from bench.recipes.export import IMAGE, TOKENS, Call, Inputs, Recipe, by_name, calibrated, export, jittered

__all__ = ["RECIPES", "export"]

VOCABULARY = 4000
TEXT: Inputs = {"input_ids": (TOKENS, {"int": [0, VOCABULARY]}), "attention_mask": (TOKENS, "ones")}
ENCODER = {"hidden_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 768}


def vision(model: nn.Module, outputs: list[str], dynamo: bool, small: tuple[int, int] = (75, 109)) -> Recipe:
    sizes = {"batch": (2, 1, 4), "height": (small[0], 224, 768), "width": (small[1], 320, 1024)}
    return Recipe(model, {"image": (IMAGE, "normal")}, outputs, sizes, dynamo)


def speech(model: nn.Module, dynamo: bool) -> Recipe:
    sizes = {"batch": (2, 1, 1), "samples": (4321, 48_000, 960_000)}  # at 16 kHz
    logits = Call(jittered(model), lambda m, audio: m(audio).logits)
    return Recipe(logits, {"audio": (["batch", "samples"], "normal")}, ["logits"], sizes, dynamo)


def swin() -> Recipe:
    """Shifted windows, padded to fit any height and width."""
    model = torchvision.models.SwinTransformer([4, 4], 48, [2, 2, 2], [2, 4, 8], [7, 7], num_classes=100)
    # The tracer drops the shift where the example is a single window, so it must be larger than that.
    return vision(jittered(model), ["logits"], dynamo=False, small=(131, 157))


def t5() -> Recipe:
    """An encoder and a decoder, with bucketed relative positions."""
    config = hf.T5Config(vocab_size=VOCABULARY, d_model=256, d_ff=1024, num_layers=2, num_heads=4)

    def logits(m: nn.Module, ids: Tensor, mask: Tensor, targets: Tensor) -> Any:
        return m(input_ids=ids, attention_mask=mask, decoder_input_ids=targets, use_cache=False).logits

    model = Call(jittered(hf.T5ForConditionalGeneration(config)), logits)
    inputs: Inputs = {**TEXT, "decoder_input_ids": (["batch", "target"], TEXT["input_ids"][1])}
    sizes = {"batch": (2, 1, 16), "seq": (7, 128, 512), "target": (5, 32, 512)}
    return Recipe(model, inputs, ["logits"], sizes, dynamo=True)


def deberta() -> Recipe:
    """Disentangled attention, which gathers its scores by relative position."""
    # The model's source is decorated with torch.jit.script, which PyTorch has removed.
    torch.jit.script = lambda function: function
    config = hf.DebertaV2Config(
        vocab_size=VOCABULARY,
        relative_attention=True,
        position_buckets=64,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        **ENCODER,
    )
    model = Call(jittered(hf.DebertaV2Model(config)), lambda m, ids, mask: m(ids, attention_mask=mask)[0])
    return Recipe(model, TEXT, ["last_hidden_state"], {"batch": (2, 1, 16), "seq": (7, 128, 512)})


def wav2vec2() -> Recipe:
    """The first convolution is normalised over the whole recording."""
    return speech(hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(conv_dim=[256] * 7, **ENCODER)), dynamo=True)


def conformer() -> Recipe:
    """Relative positions by the pad-and-reshape shift, and depthwise convolutions."""
    config = hf.Wav2Vec2ConformerConfig(
        vocab_size=32, conv_dim=[128] * 7, feat_extract_norm="layer", **ENCODER
    )
    return speech(hf.Wav2Vec2ConformerForCTC(config), dynamo=False)


def detr() -> Recipe:
    """Detection by attention over a feature map, with sine positions from a cumulative sum."""
    backbone = hf.ResNetConfig(
        embedding_size=32, hidden_sizes=[32, 64, 128, 256], depths=[1] * 4, layer_type="basic"
    )
    config = hf.DetrConfig(
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        backbone=None,
        backbone_config=backbone,
        d_model=128,
        encoder_layers=2,
        decoder_layers=2,
        encoder_ffn_dim=512,
        decoder_ffn_dim=512,
    )
    model = Call(jittered(hf.DetrForObjectDetection(config)), lambda m, image: m(image)[:2])
    return vision(model, ["logits", "boxes"], dynamo=False)


class PyramidDetector(nn.Module):
    """A feature pyramid with a box at each cell, then a threshold and non-maximum suppression."""

    CLASSES = 8
    STRIDES = (8, 16, 32)

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 96, 128]
        self.stages = nn.ModuleList(
            torchvision.ops.Conv2dNormActivation(c_in, c_out, stride=2, activation_layer=nn.SiLU)
            for c_in, c_out in zip([3, *widths], widths, strict=False)
        )
        self.pyramid = torchvision.ops.FeaturePyramidNetwork(widths[2:], 64)
        self.head = nn.Sequential(
            nn.Conv2d(64, 64, 3, padding=1), nn.SiLU(), nn.Conv2d(64, 4 + self.CLASSES, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        """[batch, cells, corners and class logits]"""
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        levels = self.pyramid({str(i): feature for i, feature in enumerate(features[2:])})
        cells = []
        for level, stride in zip(levels.values(), self.STRIDES, strict=True):
            rows, columns = torch.meshgrid(*map(torch.arange, level.shape[2:]), indexing="ij")
            centres = torch.stack([columns, rows], -1).reshape(-1, 2) + 0.5
            near, far, logits = self.head(level).flatten(2).transpose(1, 2).split([2, 2, self.CLASSES], -1)
            corners = torch.cat([centres - near.exp(), centres + far.exp()], -1) * stride
            cells.append(torch.cat([corners, logits], -1))
        return torch.cat(cells, 1)

    def detect(self, image: Tensor) -> tuple[Tensor, ...]:
        cells = self(image)
        scores, labels = cells[..., 4:].sigmoid().max(-1)
        images, places = torch.where(scores > 0.6)
        boxes, scores, labels = cells[images, places, :4], scores[images, places], labels[images, places]
        apart = boxes + 4096.0 * images[:, None]  # boxes of different images never overlap
        kept = torchvision.ops.nms(apart, scores, 0.3)[:20]
        return images[kept], boxes[kept], scores[kept], labels[kept]


def fpn_nms_data() -> Recipe:
    model = Call(calibrated(PyramidDetector()), PyramidDetector.detect)
    return vision(model, ["images", "boxes", "scores", "labels"], dynamo=False)


def segformer() -> Recipe:
    """Attention to a strided copy of each level, and a head that resizes all levels to one size."""
    model = hf.SegformerForSemanticSegmentation(
        hf.SegformerConfig(depths=[1] * 4, decoder_hidden_size=128, num_labels=19)
    )
    return vision(Call(jittered(model), lambda m, image: m(image).logits), ["logits"], dynamo=True)


def deeplab() -> Recipe:
    """Dilated convolutions and a pooled branch, on MobileNetV3."""
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=4)
    return vision(Call(calibrated(model), lambda m, image: m(image)["out"]), ["logits"], dynamo=False)


def convnext() -> Recipe:
    """7x7 depthwise convolutions, with a transpose on each side of every layer norm."""
    block = torchvision.models.convnext.CNBlockConfig
    stages = [block(48, 96, 1), block(96, 192, 1), block(192, 384, 2), block(384, None, 1)]
    model = torchvision.models.ConvNeXt(stages, layer_scale=0.5, num_classes=100)
    return vision(jittered(model), ["logits"], dynamo=True)


def efficientnet() -> Recipe:
    """Squeeze-and-excite: a global mean in every block."""
    return vision(calibrated(torchvision.models.efficientnet_b0()), ["logits"], dynamo=False)


def style_transfer() -> Recipe:
    """Instance norm and reflected padding at every layer."""

    def conv(c_in: int, c_out: int, kernel: int, stride: int = 1) -> nn.Module:
        return nn.Conv2d(c_in, c_out, kernel, stride, kernel // 2, padding_mode="reflect")

    def unit(c_in: int, c_out: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        norm = nn.InstanceNorm2d(c_out, affine=True)
        return nn.Sequential(conv(c_in, c_out, kernel, stride), norm, nn.ReLU())

    def residual() -> nn.Module:
        return Call(nn.Sequential(unit(64, 64), unit(64, 64)[:2]), lambda m, x: x + m(x))

    def doubled(c_in: int, c_out: int) -> nn.Module:
        return Call(unit(c_in, c_out), lambda m, x: m(F.interpolate(x, scale_factor=2.0)))

    down = [unit(3, 16, 9), unit(16, 32, stride=2), unit(32, 64, stride=2)]
    up = [doubled(64, 32), doubled(32, 16), conv(16, 3, 9)]
    return vision(jittered(nn.Sequential(*down, residual(), residual(), *up)), ["styled"], dynamo=True)


RECIPES = by_name(
    swin,
    t5,
    deberta,
    wav2vec2,
    conformer,
    detr,
    fpn_nms_data,
    segformer,
    deeplab,
    convnext,
    efficientnet,
    style_transfer,
)
