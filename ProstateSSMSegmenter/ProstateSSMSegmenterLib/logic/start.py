"""The contour that points correct, as text that a scene can store. Positions are the scan's voxel indices.

With it go the settled points: those placed before it was edited by hand, which must not undo those edits.
"""

import base64
import io
from typing import Any

import numpy as np
import vtk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.quality import Guidance, QualityEstimate, normalize_flags
from prostate_ssm.geometry.mesh import Mesh
from ProstateSSMSegmenterLib.scene.case import getModality
from ProstateSSMSegmenterLib.scene.coordinates import fromVoxels, toVoxels
from ProstateSSMSegmenterLib.scene.nodes import Node


def packStart(contour: Contour, settled: np.ndarray, volume: Node) -> str:
    """Serialize `contour` and the `settled` points as base64, in the voxel coordinates of `volume`."""
    mesh, provenance = Mesh.from_polydata(contour.surface), contour.provenance
    arrays: dict[str, Any] = {
        "vertices": toVoxels(volume, mesh.vertices).astype(np.float32),
        "faces": mesh.faces.astype(np.int32),
        "settled": toVoxels(volume, settled),
        "flags": np.array(contour.flags, str),
        "provenance": np.array([provenance.label, provenance.model, provenance.version]),
    }
    if contour.guidance:
        arrays["uncertainty"] = contour.guidance.uncertainty_mm.astype(np.float32)
        arrays["next"] = toVoxels(volume, contour.guidance.next_points)
    if quality := contour.quality:
        arrays["trust"] = np.array([*quality.volume_ratios, quality.expected_dice])
        arrays["unsure"] = toVoxels(volume, np.reshape(quality.uncertain_positions, (-1, 3)))
    if border := contour.transition_region:
        arrays["borderVertices"] = toVoxels(volume, border.mesh.vertices).astype(np.float32)
        arrays["borderFaces"] = border.mesh.faces.astype(np.int32)
        arrays["borderMade"] = np.array(border.provenance.label)
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    return base64.b64encode(packed.getvalue()).decode()


def unpackStart(text: str, volume: Node) -> tuple[Contour, np.ndarray]:
    """Return the contour and the settled points that `packStart` serialized."""
    arrays = dict(np.load(io.BytesIO(base64.b64decode(text))))

    def loadSurface(vertices: str, faces: str) -> vtk.vtkPolyData:
        return (
            Mesh(fromVoxels(volume, arrays[vertices]), arrays[faces].astype(np.int64))
            .orient_outwards()
            .to_polydata()
        )

    guidance = quality = border = None
    if "uncertainty" in arrays:
        guidance = Guidance(arrays["uncertainty"].astype(float), fromVoxels(volume, arrays["next"]))
    provenance, flags = (
        Provenance.from_label(*arrays["provenance"].tolist()),
        normalize_flags(arrays["flags"].tolist()),
    )
    if "trust" in arrays:
        low, high, dice = arrays["trust"].tolist()
        quality = QualityEstimate(
            (low, high), dice, tuple(map(tuple, fromVoxels(volume, arrays["unsure"]).tolist()))
        )
    if "borderMade" in arrays:
        zoneProvenance = Provenance.from_label(
            str(arrays["borderMade"]), provenance.model, provenance.version
        )
        border = Contour(loadSurface("borderVertices", "borderFaces"), zoneProvenance)
    contour = Contour(
        loadSurface("vertices", "faces"),
        provenance,
        flags,
        modality=getModality(volume),
        guidance=guidance,
        quality=quality,
        transition_region=border,
    )
    return contour, fromVoxels(volume, arrays["settled"])
