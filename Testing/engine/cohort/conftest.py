import csv
import os
from dataclasses import dataclass, replace
from types import FunctionType

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.cohort.run import segment_cohort
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.model import ModelInfo
from prostate_ssm.core.provenance import Method, Provenance
from prostate_ssm.core.quality import Flag, QualityEstimate
from prostate_ssm.core.settings import Settings
from prostate_ssm.errors import NoProstateError
from support.samples import create_image_like, create_scan, write_series

VOXEL_ML = 0.064


def create_gland_voxels(shape, patient, rows):
    """Return a box whose length depends on `patient`. Six voxels protrude, or it would count as cut off."""
    voxels = np.zeros(shape, np.uint8)
    voxels[2:8, 2 : 2 + rows, 2 : 7 + patient] = 1
    voxels[2, 2, 2] = voxels[2, 4, 2:7] = 0
    voxels[[1, 8], 6, 4] = voxels[4, [1, 2 + rows], 4] = voxels[4, 6, [1, 7 + patient]] = 1
    return voxels


@pytest.fixture
def model():
    # Defined in here, the class and the function reach the workers by value.
    create_voxels = FunctionType(create_gland_voxels.__code__, {"np": np})

    @dataclass
    class ScriptedModel:
        """Does what the first voxels of the scan tell it, so that the running of a cohort is tested alone."""

        info: ModelInfo
        rows: int = 6
        settings = Settings()

        def to_arrays(self):
            return {"rows": np.array(self.rows)}

        def segment(self, image, progress, **options):
            patient, order = int(image[0, 0, 0]), chr(int(image[1, 0, 0]))
            if order == "n":
                raise NoProstateError("No prostate was found.")
            if order == "f":
                raise ZeroDivisionError("Quillfeather")
            if order == "c":
                os._exit(1)
            mask = sitk.GetImageFromArray(create_voxels(image.GetSize()[::-1], patient, self.rows))
            mask.CopyInformation(image)
            made, flags = Provenance(Method.BOUNDARY, self.info.name), (Flag.DOUBTFUL,) * (order == "d")
            return Contour(mask, made, flags, quality=QualityEstimate((0.9, 1.1), 0.875))

    return ScriptedModel(ModelInfo("boundary-ssm", "mri", "scripted"))


class Project:
    """Scans and a cohort folder, with what a person does to them."""

    def __init__(self, root, model):
        self.root, self.model = root, model

    def __truediv__(self, name):
        return self.root / name

    def image(self, patient, order="plain"):
        image = create_scan(np.eye(3), (4, 4, 4), (32, 16, 10))
        image[0, 0, 0], image[1, 0, 0] = patient, ord(order[0])
        return image

    def save(self, name, patient, order="plain"):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(self.image(patient, order), self / name)
        return name

    def save_dicom(self, name, patient, study, number=4, **tags):
        return write_series(self / name, self.image(patient), number, StudyInstanceUID=f"1.{study}", **tags)

    def volume(self, patient, rows=6):
        return round(6 * rows * (5 + patient) * VOXEL_ML, 2)

    def edit(self, name, patient, rows=9):
        """As an editor that knows nothing of our marks saves it. Gives the file's bytes."""
        image = self.image(patient)
        sitk.WriteImage(
            create_image_like(image, create_gland_voxels(image.GetSize()[::-1], patient, rows)), self / name
        )
        return (self / name).read_bytes()

    def retrain(self):
        self.model = replace(self.model, info=replace(self.model.info, name="retrained"), rows=7)

    def run(self, *inputs, directory="out", **options):
        options = {"jobs": 1, "pictures": False} | options
        inputs = [self / name for name in inputs or ["scans"]]
        self.outcome = segment_cohort(inputs, self / directory, self.model, **options)
        return self.rows(directory)

    def rows(self, directory="out"):
        path = self / directory / "cohort.csv"
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
            return list(csv.DictReader(stream))

    def column(self, name, directory="out"):
        return [row[name] for row in self.rows(directory)]

    def volumes(self, directory="out"):
        counted = [(row["case"], float(row["volume_ml"])) for row in self.rows(directory) if row["volume_ml"]]
        assert len(dict(counted)) == len(counted)
        return dict(counted)

    def save_table(self, rows, encoding="utf-8", **dialect):
        columns = list({column: None for row in rows for column in row})
        path = self / "out/cohort.csv"
        with path.open("w", encoding=encoding, errors="surrogateescape", newline="") as stream:
            writer = csv.DictWriter(stream, columns, **dialect)
            writer.writeheader()
            writer.writerows(rows)

    def note(self, **notes):
        self.set_column("note", notes)

    def notes(self):
        return {row["case"]: row["note"] for row in self.rows() if row.get("note")}

    def set_column(self, name, values_by_case):
        self.save_table([row | {name: values_by_case.get(row["case"], row.get(name))} for row in self.rows()])

    def get_used_psas(self):
        """Return the PSA from which each density was computed, by case."""
        rows = [row for row in self.rows() if row["psa_density"]]
        return {row["case"]: round(float(row["psa_density"]) * float(row["volume_ml"]), 1) for row in rows}

    def contents(self):
        return [path.read_bytes() for path in (self / "out").rglob("*") if path.is_file()]

    def swap(self, first, second):
        (self / first).rename(self / "spare")
        (self / second).rename(self / first)
        (self / "spare").rename(self / second)


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path / "project", model)
