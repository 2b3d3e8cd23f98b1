"""Prostate segmentation with statistical shape and appearance models, in LPS millimetres.

Research software, not a medical device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prostate_ssm.about import VERSION

__version__ = VERSION

# Each name is imported on first use, so that a command loads only the libraries that it needs.
_NAMES_BY_MODULE = {
    "cohort.run": "CohortOutcome segment_cohort",
    "core.contour": "Contour",
    "core.quality": "Flag",
    "core.model": "Model",
    "core.provenance": "Method Modality Origin Provenance",
    "core.segmentation": "Segmentation",
    "core.structure": "StructureRole",
    "core.subject": "OtherSubjectError",
    "datasets.case": "LabelledCase",
    "datasets.listing": "read_cases",
    "errors": "ArgumentTypeError InputError MissingPackageError ModelError "
    "NoProstateError OptionRequiredError PointError ProstateSSMError",
    "geometry.landmarks": "Landmarks PointSet",
    "io.contours": "read_contour read_segmentation",
    "io.images": "read_image",
    "io.points": "read_points write_points",
    "io.results": "write_result write_segmentation",
    "methods": "bundled_model load_model save_model",
    "metrics.compare": "Comparison Measures compare",
    "metrics.consensus": "Consensus consensus",
    "metrics.error_surface": "ErrorSurface error_surface",
    "metrics.measurements": "Diameter Measurements measure",
    "metrics.placement": "NoOverlapError",
    "reporting.case_report": "write_report",
    "reporting.sentence": "report_sentence",
    "segmenting.automatic": "segment train",
    "segmenting.points": "PointFitter fit_points",
    "segmenting.refine": "Refiner refine slice_outlines",
    "study.analysing.analysis": "Study",
    "study.collecting.assignments": "Assignments read_assignments",
    "study.collecting.listing": "Entry",
    "study.collecting.plan": "Design plan_study",
    "study.analysing.run": "run_study",
    "study.collecting.saving": "add_to_study",
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

if TYPE_CHECKING:
    from prostate_ssm.cohort.run import CohortOutcome as CohortOutcome
    from prostate_ssm.cohort.run import segment_cohort as segment_cohort
    from prostate_ssm.core.contour import Contour as Contour
    from prostate_ssm.core.model import Model as Model
    from prostate_ssm.core.provenance import Method as Method
    from prostate_ssm.core.provenance import Modality as Modality
    from prostate_ssm.core.provenance import Origin as Origin
    from prostate_ssm.core.provenance import Provenance as Provenance
    from prostate_ssm.core.quality import Flag as Flag
    from prostate_ssm.core.segmentation import Segmentation as Segmentation
    from prostate_ssm.core.structure import StructureRole as StructureRole
    from prostate_ssm.core.subject import OtherSubjectError as OtherSubjectError
    from prostate_ssm.datasets.case import LabelledCase as LabelledCase
    from prostate_ssm.datasets.listing import read_cases as read_cases
    from prostate_ssm.errors import ArgumentTypeError as ArgumentTypeError
    from prostate_ssm.errors import InputError as InputError
    from prostate_ssm.errors import MissingPackageError as MissingPackageError
    from prostate_ssm.errors import ModelError as ModelError
    from prostate_ssm.errors import NoProstateError as NoProstateError
    from prostate_ssm.errors import OptionRequiredError as OptionRequiredError
    from prostate_ssm.errors import PointError as PointError
    from prostate_ssm.errors import ProstateSSMError as ProstateSSMError
    from prostate_ssm.geometry.landmarks import Landmarks as Landmarks
    from prostate_ssm.geometry.landmarks import PointSet as PointSet
    from prostate_ssm.io.contours import read_contour as read_contour
    from prostate_ssm.io.contours import read_segmentation as read_segmentation
    from prostate_ssm.io.images import read_image as read_image
    from prostate_ssm.io.points import read_points as read_points
    from prostate_ssm.io.points import write_points as write_points
    from prostate_ssm.io.results import write_result as write_result
    from prostate_ssm.io.results import write_segmentation as write_segmentation
    from prostate_ssm.methods import bundled_model as bundled_model
    from prostate_ssm.methods import load_model as load_model
    from prostate_ssm.methods import save_model as save_model
    from prostate_ssm.metrics.compare import Comparison as Comparison
    from prostate_ssm.metrics.compare import Measures as Measures
    from prostate_ssm.metrics.compare import compare as compare
    from prostate_ssm.metrics.consensus import Consensus as Consensus
    from prostate_ssm.metrics.consensus import consensus as consensus
    from prostate_ssm.metrics.error_surface import ErrorSurface as ErrorSurface
    from prostate_ssm.metrics.error_surface import error_surface as error_surface
    from prostate_ssm.metrics.measurements import Diameter as Diameter
    from prostate_ssm.metrics.measurements import Measurements as Measurements
    from prostate_ssm.metrics.measurements import measure as measure
    from prostate_ssm.metrics.placement import NoOverlapError as NoOverlapError
    from prostate_ssm.reporting.case_report import write_report as write_report
    from prostate_ssm.reporting.sentence import report_sentence as report_sentence
    from prostate_ssm.segmenting.automatic import segment as segment
    from prostate_ssm.segmenting.automatic import train as train
    from prostate_ssm.segmenting.points import PointFitter as PointFitter
    from prostate_ssm.segmenting.points import fit_points as fit_points
    from prostate_ssm.segmenting.refine import Refiner as Refiner
    from prostate_ssm.segmenting.refine import refine as refine
    from prostate_ssm.segmenting.refine import slice_outlines as slice_outlines
    from prostate_ssm.study.analysing.analysis import Study as Study
    from prostate_ssm.study.analysing.run import run_study as run_study
    from prostate_ssm.study.collecting.assignments import Assignments as Assignments
    from prostate_ssm.study.collecting.assignments import read_assignments as read_assignments
    from prostate_ssm.study.collecting.listing import Entry as Entry
    from prostate_ssm.study.collecting.plan import Design as Design
    from prostate_ssm.study.collecting.plan import plan_study as plan_study
    from prostate_ssm.study.collecting.saving import add_to_study as add_to_study
else:
    __all__ = sorted(_MODULE_BY_NAME)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
        if not isinstance(value, type):
            from prostate_ssm.argument_types import check_argument_types

            value = check_argument_types(value)
            value.__module__ = __name__  # Where pickle finds the wrapper.
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return __all__
