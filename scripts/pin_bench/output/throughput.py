"""Times for an op, as rates."""

import pandas as pd

TPS = ("tps", "tps_low", "tps_high")


def with_tps(table: pd.DataFrame) -> pd.DataFrame:
    times = ("ns_per_op", "ns_high", "ns_low")
    return table.assign(**{rate: 1e9 / table[ns] for rate, ns in zip(TPS, times, strict=True)})
