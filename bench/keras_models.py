"""Five Keras models with seeded weights, exported as SavedModels with a free batch and a free size."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
from keras import layers


def classifier(application: Callable[..., keras.Model]) -> keras.Model:
    """Keras's own head wants a fixed size, and its softmax over 1000 classes would hide errors."""
    body = application(weights=None, input_shape=(None, None, 3), include_top=False, pooling="avg")
    return keras.Model(body.input, layers.Dense(1000)(body.output))


def lstm() -> keras.Model:
    steps = keras.Input((None, 64))
    hidden = layers.LSTM(256, return_sequences=True)(steps)
    return keras.Model(steps, layers.Dense(10)(layers.LSTM(256)(hidden)))


def transformer() -> keras.Model:
    tokens = keras.Input((None, 256))
    attended = layers.MultiHeadAttention(num_heads=4, key_dim=64)(tokens, tokens)
    mixed = layers.LayerNormalization()(tokens + attended)
    wide = layers.Dense(1024, activation="gelu")(mixed)
    return keras.Model(tokens, layers.LayerNormalization()(mixed + layers.Dense(256)(wide)))


BUILDERS = {
    "mobilenet_v2": lambda: classifier(keras.applications.MobileNetV2),
    "resnet50": lambda: classifier(keras.applications.ResNet50),
    "efficientnet_b0": lambda: classifier(keras.applications.EfficientNetB0),
    "lstm": lstm,
    "transformer": transformer,
}


def settle(model: keras.Model, sample: np.ndarray) -> None:
    """As after training, no bias is 0, no scale is 1, and batch norms know their inputs' statistics."""
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta"):
            weight.assign(weight + random.normal(0, 0.1, weight.shape).astype(np.float32))
        elif weight.name == "gamma":
            weight.assign(random.uniform(0.4, 0.8, weight.shape).astype(np.float32))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(sample, training=True)


def export(name: str, folder: Path, sample: np.ndarray) -> None:
    keras.utils.set_random_seed(0)
    model = BUILDERS[name]()
    settle(model, sample)
    model.export(str(folder), verbose=False)
