"""Every comparison among the contours of one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product

from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.errors import LIST_OPTION, InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.paths import remove_parent_directories
from prostate_ssm.metrics.compare import compare
from prostate_ssm.metrics.consensus import consensus
from prostate_ssm.metrics.placement import NoOverlapError, are_disjoint, describe_likely_cause
from prostate_ssm.segmenting.points import mesh_points
from prostate_ssm.study.analysing.maps import MapKind, MapSums
from prostate_ssm.study.analysing.records import (
    DRAWN,
    SOFT,
    STRICT,
    Analysis,
    CaseResults,
    ContourRecord,
    Pair,
    Problem,
)
from prostate_ssm.study.collecting.listing import ContouringMethod, Entry


@dataclass(frozen=True, eq=False)
class _LoadedContour:
    """An entry's contour as it is compared with others, and the surfaces that others are compared with."""

    entry: Entry
    outline: Contour
    surfaces: dict[str, Contour]
    points: int | None

    @property
    def solid(self) -> Contour:
        """The closed surface that stands for this contour: any but the strict mesh."""
        return next(surface for meshing, surface in self.surfaces.items() if meshing != STRICT)


def analyse_case(entries: Sequence[Entry]) -> CaseResults:
    """Return all comparisons among `entries`. An unusable contour is left out and recorded as a problem."""
    return _CaseAnalysis(entries).records


class _CaseAnalysis:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.records = CaseResults()
        self.weights: dict[Entry, float] = {}
        ordered = sorted(entries, key=lambda entry: (entry.observer, entry.repeat, entry.method))
        drawings = self._remove_disjoint(
            [drawing for entry in ordered if (drawing := self._load_entry(entry))]
        )
        self.landmarks = next(
            (loaded.outline.landmarks for loaded in drawings if loaded.outline.landmarks), None
        )

        # An observer's earliest contour stands for them; later ones only measure repeatability.
        firsts: dict[tuple[str, ContouringMethod], _LoadedContour] = {}
        for drawing in drawings:
            first = firsts.setdefault((drawing.entry.observer, drawing.entry.method), drawing)
            if first is not drawing and drawing.entry.method is not ContouringMethod.AUTOMATIC:
                is_manual = drawing.entry.method is ContouringMethod.MANUAL
                self._compare_with_meshes(
                    Analysis.MANUAL_INTRA if is_manual else Analysis.SEMI_INTRA, drawing, first
                )
        manual, semi, automatic = (
            [drawing for drawing in firsts.values() if drawing.entry.method is method]
            for method in ContouringMethod
        )
        self._compare_manual(manual)
        self._compare_manual_with_semi(manual, semi, self._compare_semi(semi))
        for analysis, observers in ((Analysis.AUTOMATIC_SEMI, semi), (Analysis.AUTOMATIC_MANUAL, manual)):
            for method, observer in product(automatic, observers):
                self._compare(analysis, method, observer.outline, observer.entry)
        self.records.contours = [
            ContourRecord(
                loaded.entry,
                loaded.points,
                loaded.solid.volume_ml,
                loaded.solid.flags,
                self.weights.get(loaded.entry),
            )
            for loaded in drawings
        ]

    def _load_entry(self, entry: Entry) -> _LoadedContour | None:
        """Return the contour of `entry` with its meshes, or record a problem and return None."""
        assert entry.file is not None
        try:
            outline = to_contour(read_contour(entry.file, entry.segment))
            points = len(outline.points) if outline.is_points else entry.points
            if entry.method is not ContouringMethod.MANUAL:
                outline = mesh_points(outline)
                surfaces = {"": outline}
            elif outline.is_points:
                surfaces = {meshing: mesh_points(outline, meshing) for meshing in (STRICT, SOFT)}
            else:
                surfaces = {DRAWN: outline}
        except (InputError, OSError) as error:
            message = error.format_message(LIST_OPTION) if isinstance(error, InputError) else str(error)
            self.records.problems.append(Problem(entry, remove_parent_directories(message, entry.file)))
            return None
        if not outline.is_points and not outline.is_solid:
            self.records.problems.append(Problem(entry, "Its surface is not closed."))
            return None
        return _LoadedContour(entry, outline, surfaces, points)

    def _remove_disjoint(self, drawings: list[_LoadedContour]) -> list[_LoadedContour]:
        """Return `drawings` without observers' contours that lie elsewhere.

        An automatic miss stays, to be scored.
        """
        observers = [loaded for loaded in drawings if loaded.entry.method is not ContouringMethod.AUTOMATIC]
        if not observers:
            return drawings
        anchor = min(
            observers, key=lambda loaded: sum(are_disjoint(loaded.solid, other.solid) for other in observers)
        )
        kept = []
        for drawing in drawings:
            if are_disjoint(drawing.solid, anchor.solid):
                message = f"It does not overlap line {anchor.entry.line} in space: "
                message += describe_likely_cause(drawing.solid, anchor.solid)
                if drawing.entry.method is not ContouringMethod.AUTOMATIC:
                    self.records.problems.append(Problem(drawing.entry, message))
                    continue
                self.records.problems.append(Problem(drawing.entry, f"{message} It was scored as it lies."))
            kept.append(drawing)
        return kept

    def _compare_manual(self, manual: list[_LoadedContour]) -> None:
        for drawing in manual:
            if drawing.outline.is_points:
                self._compare_with_meshes(Analysis.MESHING_ERROR, drawing, drawing)
                self._accumulate_map(MapKind.DENSITY, drawing, drawing.solid)
        for drawing, other in permutations(manual, 2):
            # Two surfaces give the same figures in either order; points and a mesh do not.
            are_surfaces = DRAWN in drawing.surfaces and DRAWN in other.surfaces
            if not are_surfaces or drawing.entry.observer < other.entry.observer:
                self._compare_with_meshes(Analysis.MANUAL_INTER, drawing, other)
                self._accumulate_map(MapKind.MANUAL_INTER, drawing, other.solid)

    def _compare_semi(self, semi: list[_LoadedContour]) -> Contour | None:
        """Compare the semi-automatic contours `semi`, and return their consensus if there is one."""
        for drawing, other in combinations(semi, 2):
            self._compare_with_meshes(Analysis.SEMI_PAIRWISE, drawing, other)
            self._accumulate_map(MapKind.SEMI_INTER, drawing, other.solid)
        for drawing in semi:
            if others := self._compute_consensus([other for other in semi if other is not drawing]):
                self._compare(Analysis.SEMI_CONSENSUS, drawing, others[0])
        if not (merged := self._compute_consensus(semi)):
            return None
        if len(semi) > 2:
            self.weights = {
                loaded.entry: len(semi) * weight for loaded, weight in zip(semi, merged[1], strict=True)
            }
        return merged[0]

    def _compare_manual_with_semi(
        self, manual: list[_LoadedContour], semi: list[_LoadedContour], merged: Contour | None
    ) -> None:
        for drawing, other in product(manual, semi):
            if drawing.entry.observer != other.entry.observer:
                self._compare_with_meshes(Analysis.MANUAL_SEMI_PAIRWISE, drawing, other)
        for drawing in manual if semi else ():
            if merged:
                self._compare(Analysis.MANUAL_SEMI_CONSENSUS, drawing, merged)
            self._accumulate_map(MapKind.MANUAL_SEMI, drawing, merged or semi[0].solid)

    def _compute_consensus(self, drawings: list[_LoadedContour]) -> tuple[Contour, tuple[float, ...]] | None:
        if len(drawings) < 2:
            return None
        try:
            merged = consensus(
                [loaded.solid for loaded in drawings], [loaded.entry.name for loaded in drawings]
            )
        except NoOverlapError as error:
            observers = ", ".join(loaded.entry.observer for loaded in drawings)
            self.records.problems.append(Problem(drawings[0].entry, f"No consensus of {observers}. {error}"))
            return None
        return merged.result, merged.weights

    def _compare_with_meshes(
        self, analysis: Analysis, drawing: _LoadedContour, other: _LoadedContour
    ) -> None:
        """Compare `drawing` with each of the meshes of `other`."""
        for meshing, surface in other.surfaces.items():
            self._compare(analysis, drawing, surface, other.entry, meshing)

    def _compare(
        self,
        analysis: Analysis,
        drawing: _LoadedContour,
        reference: Contour,
        entry: Entry | None = None,
        meshing: str = "",
    ) -> None:
        """Compare `drawing` with `reference`, and record the pair under `analysis`."""
        landmarks = reference.landmarks or drawing.outline.landmarks or self.landmarks
        comparison = compare(drawing.outline, reference, landmarks=landmarks, allow_apart=True)
        self.records.pairs.append(Pair(analysis, drawing.entry, entry, meshing, comparison))

    def _accumulate_map(self, kind: MapKind, drawing: _LoadedContour, target: Contour) -> None:
        landmarks = drawing.outline.landmarks or self.landmarks
        self.records.maps[kind].add(MapSums.from_contours(drawing.solid, landmarks, drawing.outline, target))
