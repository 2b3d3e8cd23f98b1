"""What is measured within the cases of a study."""

from dataclasses import dataclass, field
from enum import StrEnum

from prostate_ssm.core.quality import Flag
from prostate_ssm.metrics.compare import Comparison
from prostate_ssm.study.analysing.maps import MapKind, MapSums
from prostate_ssm.study.collecting.listing import Entry

STRICT, SOFT = "strict", "soft"
DRAWN = "drawn"
"""In place of a meshing, for a manual contour that was saved as a mask or surface."""


class Analysis(StrEnum):
    """A kind of comparison. The values name it in the tables."""

    MANUAL_INTER = "manual-inter"
    MANUAL_INTRA = "manual-intra"
    MESHING_ERROR = "meshing-error"
    SEMI_PAIRWISE = "semi-pairwise"
    SEMI_CONSENSUS = "semi-consensus"
    SEMI_INTRA = "semi-intra"
    MANUAL_SEMI_PAIRWISE = "manual-semi-pairwise"
    MANUAL_SEMI_CONSENSUS = "manual-semi-consensus"
    AUTOMATIC_SEMI = "automatic-semi"
    AUTOMATIC_MANUAL = "automatic-manual"

    @property
    def label(self) -> str:
        return {
            Analysis.MANUAL_INTER: "Manual, between observers",
            Analysis.MANUAL_INTRA: "Manual, between repeats",
            Analysis.MESHING_ERROR: "Manual points to their own mesh",
            Analysis.SEMI_PAIRWISE: "Semi-automatic, between observers",
            Analysis.SEMI_CONSENSUS: "Semi-automatic, to the others' consensus",
            Analysis.SEMI_INTRA: "Semi-automatic, between repeats",
            Analysis.MANUAL_SEMI_PAIRWISE: "Manual to another's semi-automatic",
            Analysis.MANUAL_SEMI_CONSENSUS: "Manual to the semi-automatic consensus",
            Analysis.AUTOMATIC_SEMI: "Automatic to semi-automatic",
            Analysis.AUTOMATIC_MANUAL: "Automatic to manual",
        }[self]


@dataclass(frozen=True)
class ContourRecord:
    entry: Entry
    points: int | None
    volume_ml: float
    """For points, that of their soft mesh."""
    flags: tuple[Flag, ...]
    consensus_weight: float | None = None
    """Its weight in the case's consensus, where 1 is an equal share."""


@dataclass(frozen=True)
class Pair:
    """One comparison. `reference` is None for a consensus; `meshing` is that of a manual reference."""

    analysis: Analysis
    entry: Entry
    reference: Entry | None
    meshing: str
    comparison: Comparison

    @property
    def asd_mm(self) -> float:
        assert self.comparison.asd_mm is not None
        return self.comparison.asd_mm


@dataclass(frozen=True)
class Problem:
    """Something that kept a contour out of all or part of the analysis."""

    entry: Entry
    message: str

    def __str__(self) -> str:
        return f"line {self.entry.line} ({self.entry.name}): {self.message}"


@dataclass
class CaseResults:
    """The measurements of one case, or of several cases added together."""

    contours: list[ContourRecord] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    maps: dict[MapKind, MapSums] = field(default_factory=lambda: {kind: MapSums() for kind in MapKind})

    def add(self, other: "CaseResults") -> None:
        self.contours += other.contours
        self.pairs += other.pairs
        self.problems += other.problems
        for kind, sums in other.maps.items():
            self.maps[kind].add(sums)

    def select_pairs(self, analysis: Analysis, *meshings: str) -> list[Pair]:
        """Return the pairs of `analysis` with any of `meshings`, or all its pairs if none is given."""
        return [
            pair
            for pair in self.pairs
            if pair.analysis is analysis and (not meshings or pair.meshing in meshings)
        ]
