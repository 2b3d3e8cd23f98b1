"""Python packages that Slicer does not bundle, offered when a feature first needs them."""

import importlib.metadata
import sys
from importlib.util import find_spec

import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import ProstateSSMError

LEARNING = {"sklearn": "scikit-learn>=1.7"}
DICOM_SEG = {"highdicom": "highdicom>=0.27"}
REPORTS = {"matplotlib": "matplotlib>=3.9", "joblib": "joblib>=1.4", "jinja2": "Jinja2>=3.1"}


def ensureInstalled(requirements: dict[str, str]) -> None:
    """Offer to install the missing `requirements`, which map each module to its pip requirement."""
    missing = [requirement for module, requirement in requirements.items() if find_spec(module) is None]
    if missing:
        install(missing)
    if requirements is DICOM_SEG:
        _requireCurrentPydicom()


def _requireCurrentPydicom() -> None:
    """Raise if pydicom was upgraded after its import, as installing highdicom does in Slicer 5.10."""
    imported = sys.modules.get("pydicom")
    if imported and imported.__version__ != importlib.metadata.version("pydicom"):
        raise ProstateSSMError(
            _("highdicom is installed. Save your work and restart Slicer, then export again.")
        )


def install(missing: list[str]) -> None:
    names = ", ".join(requirement.partition(">")[0] for requirement in missing)
    try:
        _install(missing, names)
    except Exception as error:
        message = _("This needs {names}, which was not installed: {cause}")
        raise ProstateSSMError(message.format(names=names, cause=error)) from error
    importlib.invalidate_caches()


def _install(missing: list[str], names: str) -> None:
    if find_spec("slicer.packaging"):
        importlib.import_module("slicer.packaging").pip_ensure(missing, requester=_("Prostate SSM Segmenter"))
    # Slicer 5.10 has no prompt of its own.
    elif slicer.util.confirmOkCancelDisplay(_("Download and install {names}?").format(names=names)):
        slicer.util.pip_install(missing)
    else:
        raise RuntimeError(_("the installation was declined"))
