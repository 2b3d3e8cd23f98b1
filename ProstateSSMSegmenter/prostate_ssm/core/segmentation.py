"""The structures that were outlined on one scan, each with a declared role."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from prostate_ssm.core.contour import Contour, ContourLike, to_contour
from prostate_ssm.core.structure import StructureRole
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid


@dataclass(frozen=True, init=False, eq=False)
class Segmentation:
    """An immutable set of structures on one scan: at most one gland with its zones, lesions, and others.

    Parameters
    ----------
    structures
        Contours, each with its role. The gland brings its zones, which need not be listed.
    omitted_names
        The names of structures that the source file holds and this segmentation does not.

    Raises
    ------
    InputError
        If there is no structure, more than one gland, or a zone that is not the gland's own, or if the
        structures belong to different patients.
    """

    _independent_structures: tuple[Contour, ...]
    omitted_names: tuple[str, ...]

    def __init__(self, structures: Iterable[ContourLike], omitted_names: Iterable[str] = ()) -> None:
        given = list(structures)
        glands = [s for s in given if not isinstance(s, Contour) or s.role is StructureRole.GLAND]
        if not given or len(glands) > 1:
            raise InputError(
                f"A segmentation needs a structure and at most one gland, but has {len(given)} structures "
                f"and {len(glands)} glands. Use with_role to give the others their roles."
            )
        additional = [s for s in given if isinstance(s, Contour) and s.role is not StructureRole.GLAND]
        for zone in (s for s in additional if glands and s.role is StructureRole.ZONE):
            if not isinstance(glands[0], Contour) or zone not in glands[0].zones.values():
                raise InputError(f"{zone.structure.name} is not a zone of this gland: use gland.with_zones.")
        additional = [s for s in additional if not (glands and s.role is StructureRole.ZONE)]
        contours = tuple(to_contour(contour) for contour in (*glands, *additional))
        for contour in contours[1:]:
            contours[0].subject.require_same(contour.subject, "The segmentation's structures")
        object.__setattr__(self, "_independent_structures", contours)
        object.__setattr__(self, "omitted_names", tuple(omitted_names))

    @property
    def structures(self) -> tuple[Contour, ...]:
        """The gland, its zones, and then the remaining structures in the order given."""
        first, *remaining = self._independent_structures
        return (first, *first.zones.values(), *remaining)

    @property
    def primary(self) -> Contour:
        """The gland or, in a segmentation without one, the first structure."""
        return self._independent_structures[0]

    @property
    def additional_structures(self) -> tuple[Contour, ...]:
        """All but `primary` and its zones."""
        return self._independent_structures[1:]

    @property
    def gland(self) -> Contour | None:
        return self.primary if self.primary.role is StructureRole.GLAND else None

    @property
    def lesions(self) -> tuple[Contour, ...]:
        return tuple(s for s in self._independent_structures if s.role is StructureRole.LESION)

    @property
    def grid(self) -> Grid | None:
        """The reference grid: that of the scan, where it is known, or else that of the primary mask."""
        return self.primary.reference_grid

    @property
    def subject(self) -> Subject:
        return self.primary.subject

    @property
    def unsigned_structures(self) -> tuple[Contour, ...]:
        """Those without a sign-off. An RTSTRUCT is approved only if there are none."""
        return tuple(s for s in self._independent_structures if not s.review.signed)

    def with_primary(self, contour: Contour) -> "Segmentation":
        """Return a copy in which `contour` replaces `primary`."""
        return Segmentation([contour, *self.additional_structures], self.omitted_names)

    def map_structures(self, function: Callable[[Contour], Contour]) -> "Segmentation":
        """Return a copy with `function` applied to each structure. Zones follow their gland."""
        return Segmentation(map(function, self._independent_structures), self.omitted_names)
