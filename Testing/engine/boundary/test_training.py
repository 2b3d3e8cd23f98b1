from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.boundary import edge_training, slice_training, training
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.fitting import calibration
from prostate_ssm.geometry.isosurface import extract_mask_surface, to_mesh
from prostate_ssm.io.model_file import read_model_file, write_model_file
from prostate_ssm.learning import examples, locator, perceptron
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.simulation.phantom import create_synthetic_pelvis


def create_unfamiliar_scan(seed):
    """Stands in for a modality that the bundled model does not know."""
    image, mask = (image[40:-40, 40:-40] for image in create_synthetic_pelvis(seed, zones=True))
    return sitk.InvertIntensity(sitk.Cast(image, sitk.sitkFloat32), 2000), mask


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    made = [
        LabelledCase(f"patient-{seed}", directory / f"{seed}_mask.nrrd", directory / f"{seed}.nrrd")
        for seed in range(3)
    ]
    for seed, case in enumerate(made):
        for image, path in zip(create_unfamiliar_scan(seed), (case.image_path, case.mask_path), strict=True):
            sitk.WriteImage(image, path)
    return made


def train_briefly(cases, samples, **options):
    with pytest.MonkeyPatch.context() as patch:
        for module in (edge_training, slice_training, locator):
            patch.setattr(module, "SAMPLES", samples)
            patch.setattr(module, "HIDDEN", (48, 32))
        patch.setattr(slice_training, "SAMPLES", samples // 2)
        patch.setattr(slice_training, "ZONE_SAMPLES", samples // 2)
        patch.setattr(calibration, "MIN_PATIENTS", 3)
        patch.setattr(perceptron, "SAMPLES_PER_ROUND", 2400)
        patch.setattr(examples, "MAX_AUGMENTATIONS", 2)
        return pssm.train(cases, **options)


@pytest.fixture(scope="module")
def site_training(cases):
    """The model, and for each trial whether its networks had learned from the scan."""
    seen, kept, had_seen, learn, trial = {}, [], [], perceptron.Trainer.train, training.score_out_of_fold

    def record_training(learner, chosen, *arguments):
        network = learn(learner, chosen, *arguments)
        seen[id(network)] = seen[id(learner)] = {*seen.get(id(learner), ()), *map(id, chosen)}
        kept.append((learner, network))  # So that their ids are not used again.
        return network

    def record_scoring(example, prior, edge, slices, rng):
        had_seen.append(id(example) in seen[id(edge)] | seen[id(slices)])
        return trial(example, prior, edge, slices, rng)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(perceptron.Trainer, "train", record_training)
        patch.setattr(training, "score_out_of_fold", record_scoring)
        return train_briefly(cases, 120_000, modality="trus"), had_seen


@pytest.fixture(scope="module")
def site_model(site_training):
    return site_training[0]


@pytest.fixture(scope="module")
def smallest_models(cases):
    return [train_briefly([replace(cases[0], zones=False)], 100, seed=seed) for seed in (1, 1, 2)]


def test_a_sites_own_model_segments_and_guides_on_its_modality(site_model):
    image, mask = create_unfamiliar_scan(7)
    with pytest.raises(pssm.NoProstateError):
        pssm.segment(image)
    assert pssm.compare(pssm.segment(image, model=site_model), mask).dice > 0.85
    marks = SimulatedOperator(extract_mask_surface(mask > 0), np.random.default_rng(1)).place_landmarks()
    guided = pssm.fit_points(marks, image=image, modality="trus", model=site_model)
    assert pssm.compare(guided, mask).dice > pssm.compare(pssm.fit_points(marks), mask).dice


def test_a_saved_model_gives_the_same_result_and_names_no_case(site_model, tmp_path):
    image, _ = create_unfamiliar_scan(7)
    pssm.save_model(site_model, tmp_path / "site.npz")
    results = [pssm.segment(image, model=model) for model in (site_model, tmp_path / "site.npz")]
    assert np.array_equal(*(to_mesh(result.surface).vertices for result in results))
    assert results[1].provenance.model.startswith("trus-")
    assert "patient" not in str(read_model_file(tmp_path / "site.npz")[0])


def test_a_sites_own_labels_teach_the_zones(site_model):
    image, labels = create_unfamiliar_scan(7)
    zones = pssm.segment(image, model=site_model, zones=True).zones
    assert pssm.compare(zones["transition"].mask(image), labels == 2).dice > 0.75
    assert pssm.compare(zones["peripheral"].mask(image), labels == 1).dice > 0.65


def test_a_sites_own_model_is_calibrated_on_each_of_its_scans(site_model):
    image, mask = create_unfamiliar_scan(7)
    result = pssm.segment(image, model=site_model)
    low, high = result.volume_interval_ml
    assert site_model.info.training["calibrated_on"] == 3 and low < result.volume_ml < high
    assert result.expected_dice == pytest.approx(pssm.compare(result, mask).dice, abs=0.15)


def test_no_network_is_tried_on_a_scan_that_it_has_seen(site_training):
    assert site_training[1] == [False] * 3


def test_the_halves_keep_a_patient_together_and_share_out_each_site():
    listed = [
        LabelledCase(f"{n}", Path(f"{n}_mask"), Path(f"{n}"), "AB"[n % 4 // 2], patient=f"p{n // 2}")
        for n in range(32)
    ]
    first, second = calibration.split_patients(listed, np.random.default_rng(0))
    assert first | second == set(listed)
    assert not {case.patient for case in first} & {case.patient for case in second}
    assert sorted(case.site for case in first) == sorted(case.site for case in second)
    assert calibration.split_patients(listed[:22], np.random.default_rng(0)) == []


def test_a_model_from_one_scan_without_zones_has_neither_zones_nor_trust(smallest_models):
    model = smallest_models[0]
    assert model.calibration is None
    with pytest.raises(pssm.ModelError, match="has no zones"):
        pssm.segment(create_unfamiliar_scan(7)[0], model=model, zones=True)


def test_a_case_listed_with_zones_must_have_them(tmp_path):
    sitk.WriteImage(create_synthetic_pelvis()[1], tmp_path / "plain.nrrd")
    (tmp_path / "cases.csv").write_text("mask,zones\nplain.nrrd,Yes\n")
    with pytest.raises(pssm.InputError, match="listed with zones"):
        pssm.train(read_cases(tmp_path))
    (tmp_path / "cases.csv").write_text("mask,zones\nplain.nrrd,perhaps\n")
    with pytest.raises(pssm.InputError, match="yes or no"):
        read_cases(tmp_path)


def test_training_is_seeded(smallest_models):
    names = [model.info.name for model in smallest_models]
    assert names[0] == names[1] != names[2]


def test_training_without_a_scan_says_so(cases):
    with pytest.raises(pssm.InputError, match="both a scan and a mask"):
        pssm.train([LabelledCase("a", cases[0].mask_path)])


def test_a_model_for_another_method_is_refused(site_model):
    with pytest.raises(pssm.ModelError, match="not for levelset-gmm"):
        pssm.segment(create_synthetic_pelvis()[0], "levelset-gmm", site_model)


@pytest.mark.parametrize(
    "name",
    [
        "locator.weight1",
        "boundary0.bias0",
        "landmark.modes",
        "centred.mean",
        "slices1.bias0",
        "zones.layout.modes",
        "trust.weights",
    ],
)
@pytest.mark.parametrize("damage", [None, lambda array: array[..., :-1], lambda array: array * np.nan])
def test_a_model_with_a_bad_array_is_refused(site_model, tmp_path, name, damage):
    arrays = site_model.to_arrays()
    array = arrays.pop(name)
    if damage:
        arrays[name] = damage(array)
    write_model_file(
        tmp_path / "bad.npz",
        {"method": "boundary-ssm", "modality": "trus", "settings": site_model.settings.to_json()},
        arrays,
    )
    with pytest.raises(pssm.ModelError, match="damaged"):
        pssm.load_model(tmp_path / "bad.npz")
