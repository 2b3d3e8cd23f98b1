"""A synthetic axial T2 scan of the pelvis, for the demo and for tests. It is no measure of accuracy."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

SHAPE = (22, 240, 240)
SPACING_MM = np.array([3.3, 0.7, 0.7])
# Where the gland's centre lies from the first voxel, in the arrays' order: superior, posterior, left.
GLAND_CENTRE_MM = np.array([33.0, 80.0, 84.0])

# Signals of a turbo spin echo with a surface coil.
AIR, CORTEX, MUSCLE, WALL, TRANSITION_ZONE = 10, 40, 95, 160, 300
MARROW, PERIPHERAL_ZONE, FAT, URINE = 400, 480, 600, 830

Signal = float | np.ndarray
Triple = tuple[Signal, Signal, Signal]


def create_synthetic_pelvis(seed: int = 0, zones: bool = False) -> tuple[sitk.Image, sitk.Image]:
    """Return a synthetic scan and the 0/1 mask of its gland. `seed` varies the anatomy, texture and noise.

    With `zones`, the mask has 1 in the peripheral and 2 in the transition zone.
    """
    canvas = _Canvas(np.random.default_rng(seed))
    _paint_fat_and_muscles(canvas)
    _paint_bones(canvas)
    _paint_pelvic_floor(canvas)
    _paint_organs(canvas)
    labels = _paint_gland(canvas)
    return _to_image(canvas.acquire()), _to_image((labels if zones else labels > 0).astype(np.uint8))


class _Canvas:
    """Tissues painted over one another, in gently warped millimetres from the gland's centre."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        axes = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
        self.z, self.y, self.x = (
            (axis * step - centre).astype(np.float32) + 0.8 * self.create_noise(8, 8, 8)
            for axis, step, centre in zip(axes, SPACING_MM, GLAND_CENTRE_MM, strict=True)
        )
        self.side = np.abs(self.x)
        self.grain, self.blotches = self.create_noise(0.8, 0.8, 1.5), self.create_noise(2, 2, 2.5)
        self.signal = np.zeros(SHAPE, np.float32)

    def create_noise(self, *width_mm: float) -> np.ndarray:
        """Return noise of unit variance, smoothed by `width_mm` along left, posterior and superior."""
        sigma = np.array(width_mm[::-1]) / SPACING_MM
        field = ndimage.gaussian_filter(self.rng.standard_normal(SHAPE, np.float32), sigma, mode="wrap")
        return field / field.std()

    def compute_depth(self, centre: Triple, radii: Triple, slant: float = 0.0) -> np.ndarray:
        """Return the approximate depth in millimetres inside an ellipsoid and its mirror image, rotated by
        `slant` degrees.
        """
        across, back, up = self.side - centre[0], self.y - centre[1], self.z - centre[2]
        cos, sin = np.float32(np.cos(np.radians(slant))), np.float32(np.sin(np.radians(slant)))
        across, back = cos * across + sin * back, cos * back - sin * across
        radius = np.sqrt((across / radii[0]) ** 2 + (back / radii[1]) ** 2 + (up / radii[2]) ** 2)
        return (1 - radius) * np.minimum(radii[0], radii[1]).astype(np.float32)

    def paint(self, depth: np.ndarray, signal: Signal, edge_mm: float = 1.0) -> None:
        self.signal += np.clip(0.5 + depth / edge_mm, 0, 1) * (signal - self.signal)

    def acquire(self) -> np.ndarray:
        """Adds the slice profile, the coil's shading and Rician noise."""
        signal = ndimage.gaussian_filter(self.signal, (0.35, 0.5, 0.5))
        signal *= 0.88 + (self.y / 150) ** 2
        real, imaginary = 22 * self.rng.standard_normal((2, *SHAPE), np.float32)
        return np.hypot(signal + real, imaginary).astype(np.int16)


def _paint_fat_and_muscles(canvas: _Canvas) -> None:
    z = canvas.z
    canvas.signal += FAT + 22 * canvas.grain + 15 * canvas.blotches
    # Vessels and strands crowd around the gland.
    crowding = np.exp(-(canvas.x**2 + canvas.y**2) / 45**2)
    canvas.paint(canvas.create_noise(0.9, 1.6, 2) - 2.1 + 2.0 * crowding, 230, edge_mm=1.4)
    muscle = MUSCLE + 8 * canvas.blotches + 170 * np.maximum(canvas.create_noise(3, 0.7, 2) - 1.3, 0)
    for centre, radii, slant in (
        ((40, -48, -18), (44, 15, 50), 28),  # adductors
        ((52, -17, -26), (46, 16, 30), 40),  # external obturator
        ((0, -42, -40), (11, 40, 22), 0),  # root of the penis
        ((80, -52, 10), (20, 20, 70), 0),  # iliopsoas
        ((57, -58, 22), (6, 6, 45), 0),  # femoral vessels
        ((13, -61, 38), (19, 9, 32), 0),  # rectus abdominis
        ((60, 72, 0), (50, 19, 90), -14),  # gluteus maximus
        ((72, 46, 5), (26, 6, 22), -8),  # gemelli
        ((39 + 0.1 * z, 5, 2), (11, 42, 52), -17),  # internal obturator
    ):
        canvas.paint(canvas.compute_depth(centre, radii, slant), muscle)


def _paint_bones(canvas: _Canvas) -> None:
    below, above = np.maximum(-canvas.z - 8, 0), np.maximum(canvas.z - 4, 0)
    pubis = canvas.compute_depth((16 + 0.5 * below + 1.5 * above, -38 + 0.8 * below, -2), (18, 11, 38), 20)
    ischium = canvas.compute_depth((65, 28, -15), (12, 17, 50), -25)
    socket = canvas.compute_depth((72, -2, 26), (23, 41, 28))
    marrow = MARROW + 40 * canvas.grain + 35 * canvas.blotches
    for bone, signal in (
        (pubis, 0.7 * marrow),
        (np.maximum(ischium, socket), marrow),
        (canvas.compute_depth((85, -4, 19), (25, 25, 24)), 1.25 * marrow),  # femoral head
    ):
        canvas.paint(bone, CORTEX)
        canvas.paint(bone - 1.8, signal)
    canvas.paint(canvas.compute_depth((0, -42, -3), (2.5, 11, 24)), CORTEX)


def _paint_pelvic_floor(canvas: _Canvas) -> None:
    """The levator ani: a funnel, open in front, that thickens and narrows towards the anus."""
    z = canvas.z
    funnel = canvas.compute_depth(
        (0, 14, 0), (np.clip(28 + 0.45 * z, 14, 34), np.clip(42 + 0.4 * z, 29, 52), 400)
    )
    sling = np.minimum(np.clip(0.9 - 0.13 * z, -1, 4) - np.abs(funnel), canvas.y + 24)
    canvas.paint(sling, MUSCLE + 20 + 15 * canvas.grain)
    canvas.paint(np.minimum(funnel, -0.3 * (z + 17)), WALL + 30 * canvas.grain, edge_mm=3)
    urethra = canvas.compute_depth((0, -1, -27), (7.5, 7.5, 18))
    canvas.paint(urethra, WALL + 20 * canvas.grain)
    canvas.paint(urethra - 4, TRANSITION_ZONE + 60)


def _paint_organs(canvas: _Canvas) -> None:
    z, wall = canvas.z, WALL + 25 * canvas.grain + 15 * canvas.blotches
    vesicles = canvas.compute_depth((15 + 0.5 * (z - 24), 17, 25), (18, 9, 11), 22) + canvas.blotches
    canvas.paint(vesicles, 230 + 430 * np.tanh(np.abs(canvas.create_noise(1.5, 1.5, 2)) * 1.3))

    width = np.clip(14 + 0.16 * z, 10, 19)
    rectum = canvas.compute_depth(
        (0, np.clip(30 + 0.4 * z - 0.003 * z**2, 18, 44), 0), (1.1 * width, width, 400)
    )
    canvas.paint(rectum, wall)
    canvas.paint(rectum - 3 + canvas.blotches, 1.5 * wall)
    canvas.paint(rectum - np.clip(3.5 - 0.3 * z, 3, 14) + 0.7 * canvas.blotches, AIR)

    bladder = canvas.compute_depth((0, -17, 37), (33, 31, 25))
    canvas.paint(bladder, wall, edge_mm=2)
    canvas.paint(bladder - 5 + 0.4 * canvas.blotches, URINE + 12 * canvas.blotches, edge_mm=2.5)


def _paint_gland(canvas: _Canvas) -> np.ndarray:
    """Paints the zones, capsule and urethra, and returns the zones' labels."""
    z = canvas.z
    width, depth, height = (np.array([23.5, 19.5, 21.0]) * canvas.rng.uniform(0.94, 1.06, 3)).tolist()
    # The gland is fuller than an ellipsoid, widest at the back and the base, and dented by the rectum.
    taper = np.clip(1 + 0.007 * z + 0.005 * canvas.y, 0.6, 1.4)
    bend = -2.5 * np.exp(-((canvas.x / 9) ** 2)) * (canvas.y > 0) + 0.06 * z
    fullness = z * (1 - np.abs(z / height) ** 0.4)
    gland = canvas.compute_depth((0, bend, fullness), (width * taper, depth, height))
    canvas.paint(gland + 1.0, WALL + 30 + 30 * canvas.blotches)
    canvas.paint(gland - 0.5, PERIPHERAL_ZONE + 50 * canvas.grain + 45 * canvas.blotches)

    transition = np.minimum(
        canvas.compute_depth((0, -4, 6), (0.8 * width, 0.78 * depth, 1.15 * height)), gland
    )
    nodules = TRANSITION_ZONE + 45 * canvas.grain + 50 * canvas.create_noise(1.8, 1.8, 2)
    canvas.paint(transition, WALL + 40)
    canvas.paint(transition - 1, nodules)
    stroma = np.minimum(canvas.compute_depth((0, -depth, 0), (10, 6, 24)), gland)
    canvas.paint(stroma, WALL - 20, edge_mm=3)
    canvas.paint(canvas.compute_depth((0, 2 - 0.01 * (z + 5) ** 2, 0), (1.6, 2.6, 26)), PERIPHERAL_ZONE)
    return (gland > 0) * (1 + (np.maximum(transition, stroma) > 0))


def _to_image(voxels: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(SPACING_MM[::-1].tolist())
    image.SetOrigin((-GLAND_CENTRE_MM[::-1]).tolist())
    return image
