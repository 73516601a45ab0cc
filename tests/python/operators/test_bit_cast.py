import numpy as np
import pytest

import lamina
from operator_table import Case, f32, i64, table, u8

test_bit_cast = table(
    Case("BitCast", x, attrs={"to": to}, opset=26, reference=reference)
    for x, to, reference in [
        (f32("n", 3, "w"), 6, lambda x: x.view(np.int32)),
        (i64(), 13, lambda x: x.view(np.uint64)),
        (u8("n", "w", hi=3), 9, lambda x: x != 0),
    ]
)


def test_the_widths_must_agree():
    with pytest.raises(lamina.ModelError, match="32 bits"):
        lamina.load(Case("BitCast", f32(2), attrs={"to": 7}, opset=26).build()[0].SerializeToString())
