"""Copying the patient and study attributes of a source image into a new DICOM object.

Text is copied as bytes. An archive matches a patient by them, and decoding would alter them wherever the
source's SpecificCharacterSet is wrong or unknown.
"""

import re
from collections.abc import Callable

import pydicom
from pydicom.config import IGNORE, RAISE
from pydicom.datadict import dictionary_has_tag, dictionary_VM, dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, DA, TM, validate_value

# Type 2: present in every object, and empty if unknown.
REQUIRED_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"),
    *("StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_OPTIONAL_KEYWORDS = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "OtherPatientIDsSequence"),
    *("OtherPatientNames", "PatientBirthTime", "PatientAge", "PatientSize", "PatientWeight"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription", "AdmissionID"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_TRIAL_KEYWORDS = (
    *("ClinicalTrialSponsorName", "ClinicalTrialProtocolID", "ClinicalTrialSubjectID"),
    *("ClinicalTrialProtocolName", "ClinicalTrialSiteID", "ClinicalTrialSiteName"),
)
# These are copied even if they break a rule of their VR, since the archive knows the study by them.
_IDENTIFIER_TAGS = tuple(
    map(Tag, ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber", "StudyID"))
)
_ENUMERATED_VALUES = {Tag("PatientSex"): ("M", "F", "O"), Tag("PatientIdentityRemoved"): ("YES", "NO")}
_PARSERS: dict[str, Callable[[str], object]] = {"DA": DA, "TM": TM}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1a\x1c-\x1f]")  # ESC starts a code extension.


def copy_patient_and_study(source: pydicom.Dataset, target: pydicom.Dataset) -> None:
    """Copy the valid patient and study attributes of `source`, whose text must not have been accessed yet."""
    required = [
        *REQUIRED_KEYWORDS,
        *(["PositionReferenceIndicator"] if "FrameOfReferenceUID" in target else []),
    ]
    elements = {
        key: _copy_element(source, Tag(key)) for key in (*required, *_OPTIONAL_KEYWORDS, *_TRIAL_KEYWORDS)
    }
    valid = {keyword: element for keyword, element in elements.items() if element is not None}
    # The first three are type 1 in the Clinical Trial Subject module, and the others type 2.
    if valid.keys() >= set(_TRIAL_KEYWORDS[:3]):
        required += _TRIAL_KEYWORDS
    else:
        valid = {keyword: element for keyword, element in valid.items() if keyword not in _TRIAL_KEYWORDS}
    if not valid.keys() & {"DeidentificationMethod", "DeidentificationMethodCodeSequence"}:
        valid.pop("PatientIdentityRemoved", None)  # YES requires one of the two.
    for keyword in required:
        target.add_new(keyword, dictionary_VR(keyword), None)
    for element in valid.values():
        target.add(element)


def _copy_element(source: pydicom.Dataset, tag: BaseTag) -> DataElement | None:
    """Return a copy of an element, or None if it is absent, empty or invalid."""
    if tag not in source:
        return None
    vr, stored = dictionary_VR(tag), source.get_item(tag).value
    try:
        if source[tag].is_empty:
            return None
        if vr == "SQ":
            return DataElement(tag, vr, [_copy_item(item) for item in source[tag].value])
        if tag not in _IDENTIFIER_TAGS:
            _validate_element(source[tag], vr)
    except (ValueError, TypeError, AttributeError, OverflowError, pydicom.errors.BytesLengthException):
        return None
    value = stored if vr in CUSTOMIZABLE_CHARSET_VR else source[tag].value
    return DataElement(tag, vr, value, validation_mode=IGNORE)


def _copy_item(source: pydicom.Dataset) -> pydicom.Dataset:
    """Raise ValueError if any element is invalid, since the item may need it."""
    item = pydicom.Dataset()
    for tag in filter(dictionary_has_tag, list(source.keys())):
        if (element := _copy_element(source, tag)) is not None:
            item.add(element)
        elif not source[tag].is_empty:
            raise ValueError(f"Invalid element {tag} in a sequence item.")
    if not item:
        raise ValueError("Empty sequence item.")
    return item


def _validate_element(element: DataElement, vr: str) -> None:
    """Raise ValueError unless the value of `element` is valid for the dictionary's `vr` and VM."""
    if element.VM > 1 and dictionary_VM(element.tag) == "1":
        raise ValueError(f"{element.tag} has {element.VM} values.")
    for value in element.value if element.VM > 1 else [element.value]:
        text = str(value)
        validate_value(vr, value if vr in ("US", "UL", "FD", "FL") else text, RAISE)
        _PARSERS.get(vr, str)(text)
        has_control_character = vr in ("LO", "SH", "PN") and _CONTROL_CHARACTER.search(text)
        if has_control_character or text not in _ENUMERATED_VALUES.get(element.tag, (text,)):
            raise ValueError(f"{element.tag} has an invalid value.")
