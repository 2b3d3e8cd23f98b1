"""What a stored role, a name or a terminology code says that a segment is."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache

from prostate_ssm.core import tags
from prostate_ssm.core.segment import Segment


class SegmentKind(Enum):
    GLAND = auto()
    TRANSITION_ZONE = auto()
    PERIPHERAL_ZONE = auto()
    STROMA = auto()
    """Part of the gland, and so of the transition zone, but no evidence that the zones are complete."""
    LESION = auto()
    INCLUSION = auto()
    """Lies within the gland and is no lesion, such as the urethra."""
    OTHER_ORGAN = auto()
    """Also a target volume or a device. It never contributes voxels to the gland."""
    UNDECLARED = auto()
    """Has the role "other", which says only that it is not the gland, a zone or a lesion."""
    PROSTATE_RELATED = auto()
    """Its name has "prostate" among other words, so it may be the gland, a marker or a second reading."""
    UNNAMED = auto()
    UNKNOWN = auto()


UNIDENTIFIED_KINDS = (SegmentKind.UNNAMED, SegmentKind.UNKNOWN, SegmentKind.PROSTATE_RELATED)
ZONE_KINDS = (SegmentKind.TRANSITION_ZONE, SegmentKind.PERIPHERAL_ZONE, SegmentKind.STROMA)
KIND_BY_ROLE_TAG = {
    "gland": SegmentKind.GLAND,
    "transition": SegmentKind.TRANSITION_ZONE,
    "peripheral": SegmentKind.PERIPHERAL_ZONE,
    "lesion": SegmentKind.LESION,
    "other": SegmentKind.UNDECLARED,
}
"""The keys are stored in users' files and typed in segment selectors, so they never change."""

KIND_BY_CODE = {
    **dict.fromkeys(("41216001", "T-92000", "T-9200B"), SegmentKind.GLAND),
    **dict.fromkeys(("279706003", "T-D05E4"), SegmentKind.PERIPHERAL_ZONE),
    **dict.fromkeys(("399384005", "T-D0823"), SegmentKind.TRANSITION_ZONE),
}
_PROSTATE = r"pr[oó]stat[ea]?|prostaat"
# These words tell how a structure was drawn, not what it is.
_QUALIFIERS = (
    r"mri?|t|w|us|trus|ct|ax|axial|tra|auto|automatic|ai|manual|reference|gt|final|"
    r"(expert|reader|observer)( [a-z])?|"
    r"segments?|segmentation|seg|labels?|labelmap|mask|contour|outline|foreground|tissue|"
    r"organ|structure|anatomical|volume|of|the"
)
# The gland and its zones change a measurement, so their whole name must match, apart from qualifiers.
_KIND_BY_WHOLE_NAME = {
    SegmentKind.GLAND: rf"(whole |total |entire )?({_PROSTATE}|prostatic|gland)( gland)?( whole)?|"
    r"(whole|total)(prostate|gland)|wg|pros|prost",
    SegmentKind.PERIPHERAL_ZONE: r"pz|peripheral ?(zone)?",
    SegmentKind.TRANSITION_ZONE: r"(tz|cz|cg|transition(al)?|central)( ?(tz|cz|transition(al)?|zone|gland))*",
    SegmentKind.STROMA: r"afm?s|as|anterior( zone)?|(anterior )?(fibromuscular( stroma)?|stroma)",
    SegmentKind.INCLUSION: r"u",
    SegmentKind.UNNAMED: r"",
}
_KIND_BY_WORD = {
    SegmentKind.OTHER_ORGAN: r"\w*bladder|\w*rect(um|al)|seminal|vesicles?|svs?|[pci]tv[pnb]?|prv|"
    r"sem ?ves|ln|fem ?head|space ?oar|margin|exp|expan\w+|bed|fossa|nvb|neurovascular|bundles?|femur|"
    r"femoral|bones?|bulb|sphincter|nodes?|body|skin|bowel|sigmoid|background|liver|kidneys?|spleen|colon|"
    r"anus|anal|penis|penile|lungs?|heart|brain|ribs?|hips?|sacrum|pubic|muscles?|levator|obturator|"
    r"external|couch\w*|spacer|hydrogel|catheter|probe|\w*blase|rektum|samenblasen",
    SegmentKind.UNDECLARED: r"gtv[pnb]?|boost|dil",
    SegmentKind.LESION: r"lesions?|tumou?rs?|cancer|carcinoma|neoplasm|pirads|rads|mass",
    SegmentKind.INCLUSION: r"urethra|cysts?|nodules?",
    SegmentKind.PROSTATE_RELATED: _PROSTATE,
}
_VAGUE_MEANINGS = r"region( interest)?|roi|unknown|other"


def classify_segments(segments: Sequence[Segment]) -> dict[Segment, SegmentKind]:
    """Return the kind of each of one file's `segments`.

    A stored role decides. In a file whose gland has one, a segment without one was added later, and is a
    lesion only if it is named as one. Otherwise the name decides, and then the terminology code.
    """
    if any(segment.tags.get(tags.ROLE) == "gland" for segment in segments):
        return {segment: get_declared_kind(segment.tags, segment.name) for segment in segments}
    # Segment Editor copies the previous segment's terminology, so a repeated code identifies nothing.
    code_counts = Counter(segment.code for segment in segments)
    return {
        segment: _classify_segment(segment, is_code_unique=code_counts[segment.code] == 1)
        for segment in segments
    }


def get_declared_kind(segment_tags: Mapping[str, str], name: str) -> SegmentKind:
    """Return the kind of a segment in a segmentation whose gland has a stored role."""
    named_kind = classify_name(name)
    kind = KIND_BY_ROLE_TAG.get(segment_tags.get(tags.ROLE, ""))
    if kind is None and named_kind is SegmentKind.LESION:
        return named_kind
    if kind in (None, SegmentKind.UNDECLARED):
        return named_kind if named_kind is SegmentKind.OTHER_ORGAN else SegmentKind.UNDECLARED
    return kind


def has_stored_gland_name(segment: Segment) -> bool:
    """Return whether `segment` was stored as the gland under the name that it has now."""
    return bool(segment.name) and segment.tags.get(tags.GLAND, "").partition(" ")[2] == tags.escape_text(
        segment.name
    )


@lru_cache(maxsize=1024)
def classify_name(name: str) -> SegmentKind:
    """Return the kind that `name` states, whatever its letter case, digits and punctuation."""
    words = _normalize_name(name)
    word_kinds = [kind for kind, word in _KIND_BY_WORD.items() if re.search(rf"\b({word})\b", words)]
    if SegmentKind.LESION in word_kinds:
        # "Tumour bladder neck" and "Lesion + 3 mm" may or may not lie in the gland, so position decides.
        is_ambiguous = SegmentKind.OTHER_ORGAN in word_kinds or re.search(r"\+\s*\d+\s*mm", name)
        return SegmentKind.UNDECLARED if is_ambiguous else SegmentKind.LESION
    if re.search(r"\d\s*mm|\+\s*\d", name):  # A structure with a margin.
        return SegmentKind.OTHER_ORGAN
    # "Prostate PZ" is the zone.
    for candidate in (words, " ".join(re.sub(rf"\b({_PROSTATE})\b", "", words).split()) or words):
        for kind, pattern in _KIND_BY_WHOLE_NAME.items():
            if re.fullmatch(pattern, candidate):
                return kind
    return next(iter(word_kinds), SegmentKind.UNKNOWN)


def _normalize_name(name: str) -> str:
    """Return the lower-case words of `name`, without qualifiers and without a tail such as "no SV"."""
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    words = re.sub(r" (no|without|w o|wo|minus|excl\w*|ohne|sans) .*", "", words)
    return " ".join(re.sub(rf"\b({_QUALIFIERS})\b", "", words).split())


def _classify_segment(segment: Segment, is_code_unique: bool) -> SegmentKind:
    """Return the kind given by its role tag, a legacy tag, its name or a unique code, in that order."""
    if tags.ROLE in segment.tags:
        return get_declared_kind(segment.tags, segment.name)
    named_kind = classify_name(segment.name)
    if legacy_kind := _get_legacy_kind(segment, named_kind):
        return legacy_kind
    if named_kind not in UNIDENTIFIED_KINDS:
        return named_kind
    if not is_code_unique or re.fullmatch(_VAGUE_MEANINGS, _normalize_name(segment.meaning)):
        return named_kind
    coded_kind = KIND_BY_CODE.get(segment.code) or classify_name(segment.meaning)
    return named_kind if coded_kind is SegmentKind.UNNAMED else coded_kind


def _get_legacy_kind(segment: Segment, named_kind: SegmentKind) -> SegmentKind | None:
    """Return the kind that the tags of release 0.2.0 state, which has no role tag."""
    if has_stored_gland_name(segment):
        return SegmentKind.GLAND
    if tags.OTHER not in segment.tags:
        return None
    # That release exported the code that Segment Editor had copied, so only the name is evidence.
    stored_kind = named_kind if segment.name else classify_name(tags.get_structure_name(segment.tags))
    is_definite = stored_kind in (*ZONE_KINDS, SegmentKind.LESION, SegmentKind.OTHER_ORGAN)
    return stored_kind if is_definite else SegmentKind.UNDECLARED
