"""What all the sections of one run share."""

from dataclasses import dataclass
from pathlib import Path

from .findings import Findings
from .pulsed import Contender, Programs


@dataclass
class Setup:
    corpus: Path
    programs: Programs
    sections: set[str]
    core: int
    rounds: int
    seconds: float
    findings: Findings

    @property
    def scratch(self) -> Path:
        return self.programs.scratch

    def start(self, contender: Path, cores: set[int] | None = None, tier: str = "") -> Contender:
        return Contender([contender], self.corpus, cores or {self.core}, tier)
