"""Determinants, losses and counts of n-grams."""

import numpy as np
import pytest

import lamina
from operator_table import Case, const, f16, f32, f64, i32, i64, table

test_det = table(
    Case("Det", x, reference=np.linalg.det)
    for x in [
        f32("n", "n"),
        f64("a", "b", 5, 5),
        f32(40, 3, 3, values=lambda rng, shape: rng.integers(2, size=shape)),
    ]
)

test_losses = table(
    [
        *(
            Case(
                op,
                f32("n", 5, *rest),
                i64("n", *rest, lo=min(attrs.get("ignore_index", 0), 0), hi=5),
                *weights,
                attrs=attrs | {"reduction": reduction},
                outputs=outputs,
                reference="onnx",
            )
            for op, outputs in [("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 2)]
            for reduction in ("none", "sum", "mean")
            for rest, weights, attrs in [
                ((), [const(f32(5, lo=0.5))], {}),
                (("h", "w"), [f32(5, lo=0.5)], {"ignore_index": -1}),
                (("h",), [], {"ignore_index": 2}),
            ]
        ),
        Case(
            "NegativeLogLikelihoodLoss",
            f16(70_000, 2),
            i32(70_000, lo=0, hi=1),
            reference=lambda x, targets: -x[:, 0].mean(),
        ),
    ]
)

NGRAMS = {
    "pool_int64s": [0, 2, 1, 2, 0, 0, 2, 1, 1, 2, 0, 0, 1, 2],
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": [6, 1, 2, 0, 4, 5, 3],
    "weights": [0.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0],
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 2,
}

test_ngrams = table(
    Case("TfIdfVectorizer", tokens, attrs=NGRAMS | attrs, sizes={"n": 30})
    for tokens, attrs in [
        (i64("n", lo=0, hi=4), {}),
        (i32("b", "n", lo=0, hi=3), {"mode": "TFIDF", "min_gram_length": 2, "max_skip_count": 0}),
        (i64("b", "n", lo=0, hi=6), {"mode": "IDF", "max_gram_length": 2}),
    ]
)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"ngram_counts": [0, 2, 99]}, "must rise"),
        ({"ngram_counts": [0, 3, 8]}, "incomplete 2-gram"),
        ({"ngram_indexes": [0, 1]}, "more n-grams"),
        ({"ngram_indexes": [-1] * 7}, "negative"),
        ({"mode": "IDF", "weights": [1.0]}, "has 7"),
    ],
)
def test_bad_pools(attrs, message):
    with pytest.raises(lamina.ModelError, match=message):
        lamina.load(Case("TfIdfVectorizer", i64(3), attrs=NGRAMS | attrs).build()[0].SerializeToString())


def test_a_target_beyond_the_classes_is_refused():
    model = lamina.load(Case("SoftmaxCrossEntropyLoss", f32(1, 3), i64(1)).build()[0].SerializeToString())
    with pytest.raises(lamina.InputError, match="3"):
        model.run({"in0": np.zeros((1, 3), np.float32), "in1": np.array([3])})
