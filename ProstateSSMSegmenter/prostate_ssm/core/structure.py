"""What a contour outlines: its role, name, colour and standard codes."""

from dataclasses import dataclass, replace
from enum import StrEnum

from prostate_ssm.errors import InputError

Code = tuple[str, str, str]
"""A coding scheme, a value in it, and its meaning."""

_MAX_NAME_LENGTH = 64
_ANATOMY = ("SCT", "123037004", "Anatomical Structure")
_TARGET = ("DCM", "130041", "RT Target")
_TISSUE = ("SCT", "85756007", "Tissue")
KINDS: dict[str, tuple[Code, Code]] = {
    "organ": (_ANATOMY, ("SCT", "41216001", "Prostate")),
    "ctv": (_TARGET, ("SCT", "228792002", "CTV")),
    "gtv": (_TARGET, ("SCT", "228791009", "GTV")),
    "ptv": (_TARGET, ("SCT", "228793007", "PTV")),
}
"""What the gland can be exported as."""


class StructureRole(StrEnum):
    """What a structure is. It is declared once, and then stored."""

    GLAND = "gland"
    ZONE = "zone"
    LESION = "lesion"
    OTHER = "other"


@dataclass(frozen=True)
class Structure:
    name: str
    colour: tuple[float, float, float]
    category: Code = _TISSUE
    type: Code = _TISSUE
    role: StructureRole = StructureRole.OTHER

    @property
    def kind(self) -> str:
        """One of KINDS, or empty where the codes do not say."""
        if self.role is StructureRole.LESION:
            return "gtv"
        if self.category[1] == _ANATOMY[1]:
            return "organ"
        return next((kind for kind, (_, code) in KINDS.items() if code[:2] == self.type[:2]), "")

    @property
    def role_tag(self) -> str:
        """The role as it is stored, where a zone is "transition" or "peripheral"."""
        if self.role is not StructureRole.ZONE:
            return self.role.value
        return next(name for name, zone in ZONES.items() if zone.type == self.type)

    def with_name(self, name: str | None = None, kind: str | None = None) -> "Structure":
        """Return a copy with `name` and `kind`. A `kind` declares an "other" structure to be the gland."""
        becomes_gland = bool(kind) and self.role is StructureRole.OTHER
        name, kind = self.name if name is None else " ".join(name.split()), (kind or self.kind).casefold()
        if (
            not name
            or len(name.encode(errors="replace")) > _MAX_NAME_LENGTH
            or "\\" in name
            or not name.isprintable()
        ):
            raise InputError(
                f"A structure's name needs 1 to {_MAX_NAME_LENGTH} characters, and no backslash."
            )
        if kind == self.kind and not becomes_gland:
            return replace(self, name=name)
        if kind not in KINDS:
            raise InputError(f"Unknown type {kind!r}: choose {', '.join(KINDS)}.")
        if self.role in (StructureRole.ZONE, StructureRole.LESION):
            raise InputError(f"{self.name} is a {self.role}, so its type cannot be {kind!r}.")
        return Structure(name, self.colour, *KINDS[kind], StructureRole.GLAND)


GLAND = Structure("Prostate", (230 / 255, 158 / 255, 140 / 255), *KINDS["organ"], StructureRole.GLAND)
ZONES = {
    "transition": Structure(
        "Transition zone",
        (110 / 255, 184 / 255, 240 / 255),
        _ANATOMY,
        ("SCT", "399384005", "Transition zone of prostate"),
        StructureRole.ZONE,
    ),
    "peripheral": Structure(
        "Peripheral zone",
        (245 / 255, 214 / 255, 90 / 255),
        _ANATOMY,
        ("SCT", "279706003", "Peripheral zone of prostate"),
        StructureRole.ZONE,
    ),
}
OTHER = Structure("Structure", (0.5, 0.68, 0.5))
LESION = Structure(
    "Lesion",
    (0.9, 0.2, 0.2),
    ("SCT", "49755003", "Morphologically Altered Structure"),
    ("SCT", "52988006", "Lesion"),
    StructureRole.LESION,
)
