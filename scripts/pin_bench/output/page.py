"""What a view gives to the terminal and to the report."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure


@dataclass
class Page:
    title: str
    findings: list[str] = field(default_factory=list)  # whole sentences, the chief one first
    text: str = ""  # a short plain-text table
    figures: dict[str, Figure] = field(default_factory=dict)  # by file name, less ".svg"
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by file name
