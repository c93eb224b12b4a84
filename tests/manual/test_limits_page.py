"""The page on limits gives the closed forms. Its last example needs sbi, which is no dependency."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot


def test_the_page_on_limits(cli, manual):
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 8, 60_000)
    pd.DataFrame({"theta": theta, "mean": rng.normal(theta), "variance": 1}).to_csv("search.csv", index=False)
    pd.DataFrame({"mean": [2], "variance": 1}).to_csv("observed.csv", index=False)
    assert [cli(*words).status for words in manual["limits"].commands] == [0, 0, 0]
    assert pd.read_csv("limits.csv").loc[0, ["limit", "sigma"]].tolist() == pytest.approx([3.66, 2], abs=0.12)

    names = manual["limits"].run_python(2)[-1]
    pyplot.close()
    assert (*names["limits"].observed, *names["found"].sigma) == pytest.approx((1.96, 2.5), abs=0.08)
    assert names["deep"].significance([4, 8], [1, 1]).sigma == pytest.approx([4, 4.5], abs=0.06)
