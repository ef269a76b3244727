"""Rules, as a person reads them."""

from dataclasses import dataclass

from whyflag import wording
from whyflag.evaluation.metrics import Share
from whyflag.notebook import html_table
from whyflag.table.frames import spell
from whyflag.table.labels import Label
from whyflag.trees.conditions import Condition, conjunction


@dataclass(frozen=True)
class Rule:
    """One leaf. Its figures count the rows that it matched, and those with its verdict's class.

    ``flags`` is ``None`` if no normal class is known.
    """

    number: int
    conditions: tuple[Condition, ...]
    verdict: Label
    flags: bool | None
    training: Share
    held_out: Share | None

    def statement(self, separator: str = " ") -> str:
        conditions = conjunction(self.conditions, f"{separator}AND ")
        return f"IF {conditions}{separator}THEN {wording.category(spell(self.verdict))}."

    def evidence(self) -> str:
        share = self.held_out or self.training
        rows = "held-out" if self.held_out else "training"
        if not share.rows:
            return f"On {rows} rows: none matched."
        right = f"{wording.percent(share.value)} right ({share.interval})"
        return f"On {rows} rows: {share.rows:,} matched, {right}."

    def __str__(self) -> str:
        return f"{self.statement()} {self.evidence()}"

    __repr__ = __str__


class Rules(tuple[Rule, ...]):
    """One rule for each leaf. Every row matches exactly one."""

    def warning(self) -> str | None:
        """Say so if the rules tell nothing apart."""
        if all(rule.flags is False for rule in self):
            return "This model never flags anything: every row is called normal."
        if len({rule.verdict for rule in self}) == 1:
            return f"This model calls every row {wording.category(spell(self[0].verdict))}."
        return None

    def by_importance(self) -> list[Rule]:
        """Return the flagging rules first, and the rules that match most rows first among them."""
        return sorted(self, key=lambda rule: (not rule.flags, -rule.training.rows))

    def _repr_html_(self) -> str:
        rows = (
            (r.number, conjunction(r.conditions), spell(r.verdict), r.evidence())
            for r in self.by_importance()
        )
        return html_table(["Rule", "If", "Then", "Evidence"], rows, self.warning())

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.warning(), *map(str, self)]))

    __repr__ = __str__
