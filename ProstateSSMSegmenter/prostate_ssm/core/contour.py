"""The immutable value that represents one outlined structure."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.core.label_maps import extract_gland_mask
from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.core.provenance import Modality, Provenance, parse_enum
from prostate_ssm.core.quality import (
    Flag,
    Guidance,
    QualityEstimate,
    has_truncated_face,
    is_truncated,
    normalize_flags,
)
from prostate_ssm.core.review import Review, Signature
from prostate_ssm.core.structure import GLAND, LESION, OTHER, ZONES, Structure, StructureRole
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import ArgumentTypeError, InputError
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.grid import (
    Grid,
    compute_mask_volume_ml,
    copy_mask_to_grid,
    create_grid_around,
    find_bounding_box,
    shares_lattice,
    to_index,
)
from prostate_ssm.geometry.isosurface import extract_mask_surface, rasterize
from prostate_ssm.geometry.landmarks import Landmarks, PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import sample_surface
from prostate_ssm.geometry.topology import is_closed, weld_vertices

# Enough for means within 0.01 mm and percentiles within 0.1 mm of those over the whole surface.
SAMPLE_COUNT = 6000
_MAX_VOLUME_CHANGE = 0.02
_SHAPE_CACHE_NAMES = ("mesh", "surface", "is_solid", "area_mm2", "bounds", "distance", "samples")


@dataclass(frozen=True, eq=False)
class Contour:
    """One structure, however it was read, segmented, fitted or merged.

    It is immutable: each method returns a new contour. Values that derive from its shape are computed when
    first used.

    Attributes
    ----------
    shape
        As it was read or made: a mask of 0 and 1, a surface, or manual points.
    surface, mask(image), volume_ml
        The structure as a `vtkPolyData`, as 0 and 1 on any image, and its volume.
    role, structure
        Its `StructureRole`, and its `name`, `colour` and codes.
    zones
        A contour for each of "transition" and "peripheral", if it has zones.
    flags, standing_flags
        The reasons to check it, and those that nobody has overruled.
    provenance, review
        What made it, and who has `signed` it or `overruled` a flag.
    volume_interval_ml, expected_dice
        How far to trust an automatic result, or None.
    modality, landmarks
        Those of its scan and its fit, if known.
    signed_by(reviewer), overruling(flag, reviewer)
        Return it with a sign-off, or with a flag overruled.
    named(name, kind), with_role(role), with_zones(transition)
        Return it renamed, with another role, or divided into zones. `kind` is "organ", "ctv", "gtv" or "ptv".
    """

    shape: sitk.Image | vtkPolyData | PointSet
    """A mask of 0 and 1, a surface, or manual points."""
    provenance: Provenance = field(default_factory=Provenance)
    flags: tuple[Flag, ...] = ()
    landmarks: Landmarks | None = None
    modality: Modality | None = None
    structure: Structure = GLAND
    guidance: Guidance | None = None
    set_aside: tuple[str, ...] = ()
    """Names of the points that the fit left out, because others contradict them."""
    grid: Grid | None = None
    """The voxels of the scan that a surface was made on."""
    subject: Subject = field(default_factory=Subject, repr=False)
    review: Review = field(default_factory=Review)
    quality: QualityEstimate | None = None
    transition_region: "Contour | None" = None
    """The gland within this is the transition zone, and the rest the peripheral zone. See `zones`."""
    _shape_checksum: tuple[list[int], list[int]] | None = field(default=None, repr=False)
    """The identities and the CRC32s of the `_claimed_shapes` when the claims were made."""

    def __post_init__(self) -> None:
        identities = list(map(id, shapes := self._claimed_shapes))
        if self._shape_checksum is None or self._shape_checksum[0] != identities:
            checksum = (identities, list(map(_compute_checksum, shapes))) if self.has_claims else None
            object.__setattr__(self, "_shape_checksum", checksum)

    @property
    def _claimed_shapes(self) -> list[object]:
        """The shapes that a sign-off or a quality estimate refers to: the gland's and its transition
        zone's.
        """
        return [self.shape, *([self.transition_region.shape] if self.transition_region else [])]

    @property
    def role(self) -> StructureRole:
        return self.structure.role

    @property
    def has_claims(self) -> bool:
        """Whether it is reviewed or automatic, which holds only for this very shape."""
        return bool(self.review or self.quality or self.provenance.is_automatic)

    @property
    def reference_grid(self) -> Grid | None:
        """The voxels of its scan, or else those of its own mask."""
        return self.grid or (None if self.voxels is None else Grid.from_image(self.voxels))

    @property
    def voxels(self) -> sitk.Image | None:
        """The shape, if that is a mask."""
        return self.shape if isinstance(self.shape, sitk.Image) else None

    @property
    def is_points(self) -> bool:
        return isinstance(self.shape, PointSet)

    @cached_property
    def mesh(self) -> Mesh:
        if isinstance(self.shape, PointSet):
            raise InputError("The contour is points, where a mask or a surface is needed: fit them first.")
        if isinstance(self.shape, sitk.Image):
            return extract_mask_surface(self.shape)
        return weld_vertices(Mesh.from_polydata(self.shape)).orient_outwards()

    @cached_property
    def surface(self) -> vtkPolyData:
        return self.shape if isinstance(self.shape, vtkPolyData) else self.mesh.to_polydata()

    def mask(self, grid: sitk.Image) -> sitk.Image:
        """Return the structure as 0 and 1 on the voxels of the image `grid`."""
        if not isinstance(grid, sitk.Image):
            raise ArgumentTypeError("grid", "an image from read_image", type(grid))
        if self.voxels is not None and shares_lattice(self.voxels, grid):
            return copy_mask_to_grid(self.voxels, grid)
        return rasterize(self.mesh, grid)

    def with_reference_image(self, image: sitk.Image, registered: bool = False) -> "Contour":
        """Return the contour bound to the scan `image`, on whose voxels a surface's volume is then counted.

        Raises `OtherSubjectError` if it was made on another scan, unless `registered` is true.
        """
        scan = Subject.from_image(image)
        self.subject.require_source(scan, "The contour and the scan", registered)
        grid = Grid.from_image(image)
        subject = scan if registered else self.subject.with_scan_digest(scan)
        modality = self.modality or (Modality.TRUS if _is_ultrasound(image) else None)
        if (grid, subject, modality) == (self.grid, self.subject, self.modality):
            return self
        placed = self.with_metadata(grid=grid, subject=subject, modality=modality)
        is_regridded = self.voxels is None and not self.is_points and self.grid not in (None, grid)
        return placed._with_claims_checked(self, image, registered) if is_regridded else placed

    def rasterize_on(self, image: sitk.Image, registered: bool = False) -> "Contour":
        """Return it as a mask on `image`, without its claims if resampling has made it another shape."""
        placed = replace(self.with_reference_image(image, registered), shape=self.mask(image))
        return placed._with_claims_checked(self, image, registered)

    def _with_claims_checked(self, original: "Contour", image: sitk.Image, registered: bool) -> "Contour":
        """Return this copy of `original` on `image`, with the claims only if they still hold."""
        if not self.has_claims:
            return self
        voxels = original.voxels
        if voxels is None and original.grid:
            voxels = original.grid.create_subimage(original.points)
        if voxels is not None:
            if shares_lattice(voxels, image):
                return self
            is_coarser = (np.sort(image.GetSpacing()) > 1.01 * np.sort(voxels.GetSpacing())).any()
            # Without a digest, only a common lattice shows that this is the scan that was reviewed.
            if is_coarser or not (original.subject.scan or registered):
                return self.without_claims()
        checked = self.with_claims_for_volume(original.volume_ml)
        signature = checked.review.signed
        # An STL file names neither its reviewer nor its scan.
        return checked.with_metadata(review=Review()) if signature and signature.time is None else checked

    def with_claims_for_volume(self, volume_ml: float) -> "Contour":
        """Return it without its claims, unless it still has the `volume_ml` at which they were made."""
        is_same = not self.has_claims or abs(self.volume_ml / volume_ml - 1) < _MAX_VOLUME_CHANGE
        return self if is_same else self.without_claims()

    def without_claims(self) -> "Contour":
        """Return it as changed: not reviewed, not automatic, and with no quality estimate."""
        return self.with_metadata(
            provenance=self.provenance.with_manual_edit(), review=Review(), quality=None
        )

    def revalidate(self) -> "Contour":
        """Return it, or a copy without claims or cached values if it or a zone was modified in place."""
        stored = self._shape_checksum
        if stored is None or stored[1] == list(map(_compute_checksum, self._claimed_shapes)):
            return self
        return replace(self, guidance=None, _shape_checksum=None).without_claims()

    def with_role(self, role: str) -> "Contour":
        """Return it as a "gland", a "lesion" or an "other" structure, under its present name."""
        templates = {StructureRole.GLAND: GLAND, StructureRole.LESION: LESION, StructureRole.OTHER: OTHER}
        template = templates[parse_enum(templates, role, "role")]
        if template.role is self.role:
            return self
        name = template.name if self.structure.name == GLAND.name else self.structure.name
        structure = replace(template, name=name, colour=self.structure.colour)
        review = Review() if template is GLAND else self.review  # Nobody reviewed it as the whole gland.
        return self.with_metadata(structure=structure, transition_region=None, quality=None, review=review)

    def with_zones(self, transition: "ContourLike") -> "Contour":
        """Return this gland, unreviewed, with `transition` as its transition zone and the rest peripheral."""
        return self.with_metadata(
            transition_region=to_contour(transition, "transition zone"), review=Review()
        )

    def with_truncation_flag(self, image: sitk.Image | None = None) -> "Contour":
        """Return it flagged if it is a gland that is cut off.

        That is so if it ends in a large flat face, or reaches the edge of `image` or else of its own grid.
        """
        voxels = self.rasterized.voxels
        # A model has seen the whole field of view, so only its edge can cut off an automatic result.
        is_checked_by_face = self.role is StructureRole.GLAND and not (
            self.provenance.is_automatic and self.grid
        )
        if is_checked_by_face and voxels is not None and has_truncated_face(voxels):
            return self.with_metadata(flags=normalize_flags([*self.flags, Flag.CUT_OFF]))
        if image is None and voxels is not None:
            grid, inside = self.grid or Grid.from_image(voxels), sitk.GetArrayViewFromImage(voxels)
            # A grid that was cropped to the bounding box is not a field of view.
            image = (
                None
                if inside[find_bounding_box(inside)].shape[:0:-1] == grid.size[:2]
                else grid.create_image()
            )
        return self if image is None else self.with_edge_flag(image)

    def with_edge_flag(self, image: sitk.Image) -> "Contour":
        """Return the contour with the cut-off flag if it reaches the edge of the field of view of `image`."""
        ends = to_index(image, self.points)
        is_near = (ends < 1).any() or (ends > np.array(image.GetSize()) - 2).any()
        if is_near and Flag.CUT_OFF not in self.flags and is_truncated(self.rasterized.mesh, image):
            return self.with_metadata(flags=normalize_flags([*self.flags, Flag.CUT_OFF]))
        return self

    def with_metadata(self, **changes: Any) -> "Contour":
        """Return a copy with the field values in `changes`, which shares the values cached from the shape."""
        changed = replace(self, **changes)
        vars(changed).update({name: vars(self)[name] for name in _SHAPE_CACHE_NAMES if name in vars(self)})
        return changed

    def with_geometry(self, shape: sitk.Image | vtkPolyData) -> "Contour":
        """Return a corrected copy with a new `shape`, and without the review and the quality estimate."""
        return replace(
            self, shape=shape, provenance=self.provenance.with_correction(), review=Review(), quality=None
        )

    def named(self, name: str | None = None, kind: str | None = None) -> "Contour":
        """Return a copy with `name` and `kind`, which is "organ", "ctv", "gtv" or "ptv"."""
        return self.with_metadata(structure=self.structure.with_name(name, kind))

    def signed_by(self, reviewer: str) -> "Contour":
        current = self.revalidate()
        return current.with_metadata(review=replace(current.review, signed=Signature.create(reviewer)))

    def overruling(self, flag: str, reviewer: str) -> "Contour":
        """Return a copy that records that `reviewer` has judged `flag` to be a false alarm."""
        current = self.revalidate()
        overruled = {**current.review.overruled, parse_enum(Flag, flag, "flag"): Signature.create(reviewer)}
        return current.with_metadata(review=replace(current.review, overruled=overruled))

    @property
    def standing_flags(self) -> tuple[Flag, ...]:
        """The flags that no reviewer has overruled."""
        return tuple(flag for flag in self.flags if flag not in self.review.overruled)

    @property
    def rasterized(self) -> "Contour":
        """The contour that is measured: a surface rasterized on its scan, so that all formats give one
        volume.
        """
        return self._rasterized or self

    @cached_property
    def _rasterized(self) -> "Contour | None":
        # Never `self`: a reference cycle keeps native memory allocated until the next full collection.
        if self.grid is None or not isinstance(self.shape, vtkPolyData):
            return None
        mask = self.mask(self.grid.create_subimage(self.points))
        return replace(self, shape=mask, guidance=None) if compute_mask_volume_ml(mask) else None

    @cached_property
    def zones(self) -> dict[str, "Zone"]:
        """The contours of the "transition" and "peripheral" zones, or an empty dictionary."""
        if self.transition_region is None:
            return {}
        grid = create_grid_around(self.points) if self.rasterized.voxels is None else self.rasterized.voxels
        masks = self.compute_zone_masks(grid)
        is_corrected = self.provenance.is_corrected or self.transition_region.provenance.is_corrected
        provenance = replace(self.transition_region.provenance, is_corrected=is_corrected)
        return {
            name: Zone(
                masks[name],
                provenance,
                structure=structure,
                grid=self.grid,
                subject=self.subject,
                review=Review(self.review.signed),
                divide=partial(self.compute_zone_mask, name),
            )
            for name, structure in ZONES.items()
        }

    def compute_zone_mask(self, name: str, grid: sitk.Image) -> sitk.Image:
        return self.compute_zone_masks(grid)[name]

    def compute_zone_masks(self, grid: sitk.Image) -> dict[str, sitk.Image]:
        assert self.transition_region
        gland, inner = (
            sitk.GetArrayFromImage(contour.mask(grid)) for contour in (self, self.transition_region)
        )
        return {
            "transition": create_image_like(grid, gland & inner),
            "peripheral": create_image_like(grid, gland & (1 - inner)),
        }

    @property
    def volume_interval_ml(self) -> tuple[float, float] | None:
        """Meant to hold a reader's volume nine times in ten. Only an automatic result has one."""
        return self.quality.compute_interval_ml(self.volume_ml) if self.quality else None

    @property
    def expected_dice(self) -> float | None:
        return self.quality.expected_dice if self.quality else None

    @property
    def points(self) -> np.ndarray:
        """The manual points that lie on the boundary, or the mesh's vertices."""
        if not isinstance(self.shape, PointSet):
            return self.mesh.vertices
        is_on_boundary = [
            parse_label(label)[0] in (PointRole.EDGE, PointRole.KEEP) for label in self.shape.labels
        ]
        return np.asarray(self.shape.positions)[np.array(is_on_boundary, bool)]

    @cached_property
    def is_solid(self) -> bool:
        """Whether it encloses a volume."""
        return not self.is_points and (self.voxels is not None or is_closed(self.mesh))

    @cached_property
    def volume_ml(self) -> float:
        """The volume of its voxels or, for a surface without a scan, the enclosed volume."""
        return (
            self.mesh.volume_ml
            if self.rasterized.voxels is None
            else compute_mask_volume_ml(self.rasterized.voxels)
        )

    @cached_property
    def area_mm2(self) -> float:
        return float(self.mesh.face_areas.sum())

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest corner of the box around it."""
        return np.array([(axis.min(), axis.max()) for axis in self.points.T]).T

    @cached_property
    def distance(self) -> SurfaceDistance:
        return SurfaceDistance(self.mesh)

    @cached_property
    def samples(self) -> np.ndarray:
        """The manual points, or points distributed uniformly by area over the surface."""
        return self.points if self.is_points else sample_surface(self.mesh, SAMPLE_COUNT)

    def __getstate__(self) -> dict[str, object]:
        """Return only the fields, since VTK cannot pickle some of the cached values."""
        return {dataclass_field.name: getattr(self, dataclass_field.name) for dataclass_field in fields(self)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Zone(Contour):
    """A zone, which is recomputed from its gland on each grid, so that the zones partition the gland
    exactly.
    """

    divide: Callable[[sitk.Image], sitk.Image]

    def mask(self, grid: sitk.Image) -> sitk.Image:
        return self.divide(grid)


def _is_ultrasound(image: sitk.Image) -> bool:
    key = ACQUISITION_TAGS["Modality"]
    return image.HasMetaDataKey(key) and image.GetMetaData(key).strip() == "US"


def _compute_checksum(shape: object) -> int:
    if isinstance(shape, sitk.Image):
        geometry = repr((shape.GetOrigin(), shape.GetSpacing(), shape.GetDirection())).encode()
        return zlib.crc32(sitk.GetArrayViewFromImage(shape).data, zlib.crc32(geometry))
    if isinstance(shape, vtkPolyData) and shape.GetNumberOfPoints():
        return zlib.crc32(memoryview(shape.GetPoints().GetData()), shape.GetNumberOfCells())
    return 0


ContourLike: TypeAlias = Contour | sitk.Image | vtkPolyData | PointSet | np.ndarray


def to_contour(source: ContourLike, name: str = "contour") -> Contour:
    """Return `source`, a contour or a bare shape, as a validated contour. Error messages call it `name`."""
    if isinstance(source, np.ndarray):
        source = PointSet(source, [""] * len(source))
    contour = source.revalidate() if isinstance(source, Contour) else Contour(source)
    match shape := contour.shape:
        case PointSet():
            _check_points(contour.points, name)
            return replace(contour, landmarks=contour.landmarks or shape.landmarks)
        case _ if "mesh" in vars(contour):
            return contour
        case sitk.Image():
            if not sitk.GetArrayViewFromImage(shape).any():
                raise InputError(f"The {name} is empty: its mask has no voxel set.")
            return contour if isinstance(source, Contour) else Contour(extract_gland_mask(shape))
        case vtkPolyData():
            if shape.GetNumberOfPolys() + shape.GetNumberOfStrips() == 0:
                raise InputError(f"The {name} is empty: its surface has no triangles.")
            mesh = Mesh.from_polydata(shape)
            _check_points(mesh.vertices, name)
            if not mesh.face_areas.any():
                raise InputError(f"The {name} is empty: its surface has no area.")
            return contour
    raise InputError(f"The {name} must be a mask, a surface or points, not {type(source).__name__}.")


def _check_points(points: np.ndarray, name: str) -> None:
    if points.size == 0:
        raise InputError(f"The {name} is empty: it has no placed point.")
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise InputError(f"Every point of the {name} needs three finite coordinates.")
