"""The models that once crashed Lamina give the right result or a clear error."""

import numpy as np
import pytest

import lamina
from hostile_models import MODELS


@pytest.mark.parametrize("case", MODELS.values(), ids=MODELS)
def test_outcome(case):
    def run():
        return next(iter(lamina.load(case.model, **case.options).run(case.feeds).values()))

    if isinstance(case.outcome, str):
        with pytest.raises(lamina.Error, match=case.outcome):
            run()
    else:
        np.testing.assert_array_equal(run(), case.outcome)
