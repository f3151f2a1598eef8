"""Times for an op, as rates."""

import numpy as np
import pandas as pd

from pin_bench.output import text

TPS = ("tps", "tps_low", "tps_high")


def with_tps(table: pd.DataFrame) -> pd.DataFrame:
    times = ("ns_per_op", "ns_high", "ns_low")
    return table.assign(**{rate: 1e9 / table[ns] for rate, ns in zip(TPS, times, strict=True)})


def rate(tps: float) -> str:
    return f"{tps:,.0f}" if tps >= 100 else text.figure(tps)


def rates_table(table: pd.DataFrame, axis: str, heading: str) -> str:
    """A column for each variant, under a heading that says how far to trust the figures."""
    rates = table.pivot(index=axis, columns="variant", values="tps")
    rows = [[count, *map(rate, values)] for count, *values in rates.itertuples()]
    margins = (np.sqrt(table["tps_high"] / table["tps_low"]) - 1).dropna()
    if len(margins) and margins.max() <= 1:
        heading += f" (95% intervals: median +-{margins.median():.0%}, worst +-{margins.max():.0%})"
    return f"{text.wrap(heading)}\n{text.table([axis, *rates.columns], rows)}"
