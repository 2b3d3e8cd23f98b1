"""Which model a scan gets: a bundled one, or the site's own."""

from functools import lru_cache
from pathlib import Path

from slicer.i18n import tr as _

from prostate_ssm import methods
from prostate_ssm.core.model import DEFAULT_METHOD, Model
from prostate_ssm.core.provenance import Method
from prostate_ssm.errors import InputError
from prostate_ssm.levelset.model import LevelSetModel
from ProstateSSMSegmenterLib.scene.settings import Settings


def chooseModel(method: str | None = None, modelPath: str | Path | None = None) -> Model:
    if not modelPath:
        return methods.bundled_model(method or DEFAULT_METHOD)
    path = Path(modelPath).expanduser()
    return _loadSiteModel(path, path.stat().st_mtime_ns if path.is_file() else None)


def getMethod(settings: Settings) -> Method:
    """Return the method of the site's model if `settings` names one, and otherwise the chosen method."""
    return (
        chooseModel(modelPath=settings.modelPath).info.method
        if settings.modelPath
        else Method(settings.method)
    )


def choosePointModel(modality: str, modelPath: str | Path | None) -> Model | None:
    """Return the model at `modelPath` if it can guide points on `modality`, or None for the bundled one."""
    model = chooseModel(modelPath=modelPath) if modelPath else None
    return model if model and (model.info.method, model.info.modality) == (DEFAULT_METHOD, modality) else None


def chooseLevelSetModel(modality: str, modelPath: str | Path | None) -> LevelSetModel:
    """Return the model at `modelPath` if it is a level-set model for `modality`, and otherwise the bundled
    one.
    """
    for path in (modelPath, None):
        model = chooseModel("levelset-gmm", path)
        if isinstance(model, LevelSetModel) and model.info.modality == modality:
            return model
    raise InputError(_("On TRUS this needs your site's own level-set model."))


@lru_cache(maxsize=1)
def _loadSiteModel(path: Path, modified: int | None) -> Model:
    return methods.load_model(path)
