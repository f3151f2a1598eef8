"""Finding the commit that holds a change of cost, given a way to compare commits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pin_bench.results.bisection import Change, Finding, Outcome, Step
from pin_bench.results.stats import Estimate

# A culprit holds this much of the change. Over half, so that of two equal commits neither is one.
CULPRIT_SHARE = 0.6
MOST_RETURNS = 2  # to halves that noise may have led the search away from


class Measurer(Protocol):
    """A method gives None if a commit that it had not measured before does not build or start."""

    def ends(self, good: str, bad: str) -> Step: ...

    def middle(self, first: str, middle: str, last: str) -> Step | None: ...

    def confirm(self, commits: list[str], suspect: str) -> Step | None: ...

    def parent(self, commit: str) -> str: ...


@dataclass(frozen=True)
class Bracket:
    """A stretch of the commits, by the positions of its ends, and the change across it."""

    first: int
    last: int
    change: Change


def differs(log: Estimate, margin: float) -> bool:
    return (log.low > 0 or log.high < 0) and abs(log.exp().value - 1) > margin


@dataclass
class Search:
    commits: Sequence[str]
    measurer: Measurer
    whole: float  # the log ratio between the ends

    def _shares(self, change: Change) -> tuple[float, float]:
        """Of the whole change: the likeliest, and the most that the interval allows."""
        value, low, high = (end / self.whole for end in change.log)
        return value, max(low, high) if change.low else float("inf")

    def _halves(self, bracket: Bracket) -> list[Bracket]:
        """The one with more of the change first. There are none if no commit inside builds."""
        first, last = bracket.first, bracket.last
        for middle in sorted(range(first + 1, last), key=lambda n: abs(2 * n - first - last)):
            if step := self.measurer.middle(*(self.commits[n] for n in (first, middle, last))):
                halves = Bracket(first, middle, step.parts[0]), Bracket(middle, last, step.parts[1])
                return sorted(halves, key=lambda half: -self._shares(half.change)[0])
        return []

    def _confirm(self, bracket: Bracket) -> Finding:
        """Measured afresh, since the steps that chose the bracket favoured its luck."""
        after, suspect = self.commits[bracket.first], self.commits[bracket.last]
        share = self._shares(bracket.change)[0]

        def unexplained(outcome: Outcome, until: str, own_share: float = 0) -> Finding:
            outcome = outcome if share - own_share >= CULPRIT_SHARE else "spread"
            return Finding(
                outcome=outcome, after=after, until=until, change=bracket.change, share=share
            )

        if bracket.last - bracket.first > 1:
            return unexplained("unbuildable", suspect)
        parent = self.measurer.parent(suspect)
        commits = list(dict.fromkeys([self.commits[0], parent, suspect, self.commits[-1]]))
        if (step := self.measurer.confirm(commits, suspect)) is None:
            return unexplained("unbuildable", suspect)

        own = step.parts[commits.index(parent)]
        # The ends may not differ this time, if their first difference was noise.
        whole = step.whole.log.value if differs(step.whole.log, 0) else self.whole
        own_share = own.log.value / whole
        outcome: Outcome = "spread"
        if own_share >= CULPRIT_SHARE and own.log.value * self.whole > 0 and differs(own.log, 0):
            outcome = "found"
        elif not step.decided and self._shares(own)[1] >= CULPRIT_SHARE and not differs(own.log, 0):
            outcome = "unresolved"
        elif parent != after and share - own_share >= CULPRIT_SHARE:
            return unexplained("elsewhere", parent, own_share)
        return Finding(outcome=outcome, after=parent, until=suspect, change=own, share=own_share)

    def run(self, change: Change) -> Finding:
        pending = [Bracket(0, len(self.commits) - 1, change)]
        findings: list[Finding] = []
        while pending and len(findings) <= MOST_RETURNS:
            bracket = pending.pop()
            while halves := self._halves(bracket):
                bracket, other = halves
                if self._shares(other.change)[1] >= CULPRIT_SHARE:
                    pending.append(other)
            findings.append(self._confirm(bracket))
            if findings[-1].outcome == "found":
                return findings[-1]
        return max(findings, key=lambda finding: finding.share or 0)


def search(commits: Sequence[str], measurer: Measurer, margin: float) -> Finding:
    """The same measurements lead to the same steps, which is how a search is resumed."""
    ends = measurer.ends(commits[0], commits[-1])
    if not differs(ends.whole.log, margin):
        return Finding(outcome="same" if ends.decided else "unresolved", change=ends.whole)
    return Search(commits, measurer, ends.whole.log.value).run(ends.whole)
