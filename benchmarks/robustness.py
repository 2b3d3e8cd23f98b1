"""Whether the same scan gives the same gland, and whether unsuitable images are refused, out of fold."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.appearance.preprocessing import reorient_to_lps
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.core.model import Model
from prostate_ssm.core.quality import Flag
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import create_grid_around, find_bounding_box, to_world
from prostate_ssm.geometry.isosurface import extract_mask_surface
from prostate_ssm.learning.negatives import create_negative_example
from prostate_ssm.segmenting.automatic import segment
from prostate_ssm.simulation.air import pad_with_noisy_air
from prostate_ssm.validation.accuracy_table import format_markdown_table
from prostate_ssm.validation.cross_validation import create_k_folds
from protocol import create_parser, load_fold_model, print_section

Named = Iterator[tuple[str, sitk.Image]]
VERDICTS = ("Flagged", "Not flagged", "Refused")


def iter_equivalent_scans(image: sitk.Image, box: tuple[slice, ...]) -> Named:
    yield "Axes swapped and flipped", sitk.PermuteAxes(sitk.Flip(image, [True, False, True]), [2, 0, 1])
    yield "Intensity scaled and shifted", sitk.Cast(image, sitk.sitkFloat32) * 37.5 - 900
    yield "8 bits", sitk.Cast(sitk.RescaleIntensity(image), sitk.sitkUInt8)
    corners = to_world(image, np.indices((2, 2, 2)).reshape(3, -1).T * np.array(image.GetSize()))
    yield "Resampled to 1 mm, upright", sitk.Resample(image, create_grid_around(corners, 1.0))
    for margin_mm in (20, 10):
        margins = np.ceil(margin_mm / np.array(image.GetSpacing())).astype(int).tolist()
        near = tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(box, margins, strict=True))
        yield f"Cropped {margin_mm} mm from the gland", image[near]
    yield "Padded off centre", sitk.ConstantPad(image, [150, 0, 9], [10, 90, 0])
    yield "In 100 mm of noisy air", pad_with_noisy_air(image, 100, 0.05, np.random.default_rng(0))
    nudged = sitk.Image(image)
    nudged.SetSpacing(np.multiply(image.GetSpacing(), 1 + 1e-7).tolist())
    yield "Spacing changed by a ten-millionth", nudged


def without_a_tenth(image: sitk.Image, mask: sitk.Image) -> tuple[sitk.Image, sitk.Image]:
    """Without the fewest slices that hold a tenth of the gland, at one end and at the other."""
    areas = sitk.GetArrayViewFromImage(mask).sum(axis=(1, 2))
    low, high = (int(np.searchsorted(np.cumsum(way), areas.sum() / 10)) + 1 for way in (areas, areas[::-1]))
    return image[:, :, low:], image[:, :, :-high]


def iter_unsuitable_scans(
    image: sitk.Image, mask: sitk.Image, box: tuple[slice, ...], rng: np.random.Generator
) -> Named:
    for axis, span in enumerate(box):
        for side in (slice(span.start), slice(span.stop, None)):
            if len(range(image.GetSize()[axis])[side]) >= 4:
                yield "Pelvis cropped to miss the gland", image[(slice(None),) * axis + (side,)]
    voxels = sitk.GetArrayFromImage(image)
    by_name = sorted(range(len(voxels)), key=lambda index: str(index + 1))
    yield "Slices in the order 1, 10, 11, 2", create_image_like(image, voxels[by_name])
    yield "Odd slices, then even ones", create_image_like(image, np.vstack([voxels[::2], voxels[1::2]]))
    noise = rng.normal(100, 20, image.GetSize()[::-1]).astype(np.float32)
    yield (
        "Noise",
        create_image_like(
            image, gaussian_filter(noise, rng.uniform(0, 3) / np.array(image.GetSpacing()[::-1]))
        ),
    )
    yield (
        "Simulated T1, diffusion and clutter, of the kinds trained on",
        create_negative_example(reorient_to_lps(image), extract_mask_surface(mask), rng),
    )


def try_segmenting(model: Model, image: sitk.Image) -> Contour | None:
    try:
        return segment(image, model=model)
    except InputError:
        return None


def get_cut_off_verdict(result: Contour | None) -> str:
    return VERDICTS[2 if result is None else Flag.CUT_OFF not in result.flags]


def compute_dice(first: Contour | None, second: Contour | None, grid: sitk.Image) -> float:
    if not first or not second:
        return 0.0
    a, b = (sitk.GetArrayFromImage(result.mask(grid)) for result in (first, second))
    return float(2 * (a & b).sum() / (a.sum() + b.sum()))


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    agreement, accepted, cut_flagged = defaultdict(list), defaultdict(list), defaultdict(list)
    rng = np.random.default_rng(0)
    foreign = {
        "Real TRUS": sorted((data / "trus").glob("*_trus.nrrd")),
        "Real chest CT": [data / "formats/seg_nrrd/chest_reference_CTChest4.nrrd"],
        "Real ADC maps": sorted((data / "other-sequences").glob("*_adc.nii.gz")),
        "Real high-b, T1, contrast, proton density, sagittal and coronal series": [
            path
            for path in sorted((data / "other-sequences").glob("*.nii.gz"))
            if not re.search(r"_(adc|t2)\.", path.name)
        ],
    }
    for fold in create_k_folds(read_cases(data / "cases.csv")):
        model = load_fold_model(fold)
        for case in fold.testing:
            image, mask = case.read_image(), case.read_mask()
            box, plain = (
                find_bounding_box(sitk.GetArrayViewFromImage(mask) > 0)[::-1],
                try_segmenting(model, image),
            )
            for name, changed in iter_equivalent_scans(image, box):
                agreement[name].append(compute_dice(plain, try_segmenting(model, changed), image))
            for name, other in iter_unsuitable_scans(image, mask, box, rng):
                accepted[name].append(try_segmenting(model, other))
            for part in without_a_tenth(image, mask):
                cut_flagged["A tenth of the gland cut away"].append(
                    get_cut_off_verdict(try_segmenting(model, part))
                )
            if box[2].start > 0 and box[2].stop < image.GetDepth():
                cut_flagged["Whole gland"].append(get_cut_off_verdict(plain))
                tight = try_segmenting(model, image[:, :, box[2].start - 1 : box[2].stop + 1])
                cut_flagged["Whole gland, one slice to spare at each end"].append(get_cut_off_verdict(tight))
        for name, paths in foreign.items():
            accepted[name] += [try_segmenting(model, sitk.ReadImage(path)) for path in paths]
    rows = [
        [name, f"{np.mean(dice):.3f}", f"{min(dice):.3f}", str(sum(d < 0.95 for d in dice))]
        for name, dice in agreement.items()
    ]
    print_section(
        "The same scan",
        format_markdown_table(["Change", "Mean Dice between results", "Worst", "Under 0.95"], rows),
    )
    rows = [
        [
            name,
            str(len(results)),
            str(results.count(None)),
            str(sum(bool(r and not r.flags) for r in results)),
        ]
        for name, results in accepted.items()
    ]
    print_section(
        "Unsuitable images",
        format_markdown_table(["Image", "Tries", "Refused", "Accepted without a flag"], rows),
    )
    rows = [
        [name, *(str(verdicts.count(kind)) for kind in VERDICTS)] for name, verdicts in cut_flagged.items()
    ]
    print_section("Cut off", format_markdown_table(["Scan", *VERDICTS], rows))
    print(RESEARCH_NOTICE)


if __name__ == "__main__":
    main()
