import base64
import csv
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.io.tables import read_table
from prostate_ssm.study.analysing.analysis import analyse_study
from prostate_ssm.study.analysing.maps import MapKind
from prostate_ssm.study.analysing.records import Analysis
from prostate_ssm.study.collecting.listing import read_study_list
from prostate_ssm.study.collecting.plan import Design
from prostate_ssm.study.example import SimulatedObserver, simulate_study
from support.errors import expect_option_required
from support.solids import create_ellipsoid, create_sphere_points, rasterize_surface

OBSERVERS = [SimulatedObserver("A", -1, 0.5), SimulatedObserver("B", 0, 1.1), SimulatedObserver("C", 1, 0.8)]
ALGORITHMS = [SimulatedObserver("good", 0, 0.4), SimulatedObserver("poor", 3, 1)]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def add_spheres(list_path, method, **radii):
    for observer, radius in radii.items():
        contour = create_sphere_points(radius) if method == "manual" else create_ellipsoid(radius)
        pssm.add_to_study(list_path, contour, "1", observer, method)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    list_path = simulate_study(directory, 6, Design(repeats=1), OBSERVERS, ALGORITHMS)
    return pssm.run_study(list_path, directory), directory


def test_known_bias_and_noise_are_recovered(simulated):
    found = {(observer.observer, observer.method): observer for observer in simulated[0].observers}
    for method in ("manual", "semi-automatic"):
        for observer in OBSERVERS:
            assert found[observer.name, method].bias_mm == approx(observer.bias_mm, abs=0.25)
            assert found[observer.name, method].noise_mm == approx(observer.noise_mm, abs=0.2)


def test_every_analysis_of_the_paper_is_made_for_every_pair(simulated):
    counts = {(group.analysis, group.meshing): len(group.pairs) for group in simulated[0].groups}
    assert counts == {
        **{("manual-inter", meshing): 36 for meshing in ("strict", "soft")},
        **{("manual-intra", meshing): 3 for meshing in ("strict", "soft")},
        **{("meshing-error", meshing): 18 for meshing in ("strict", "soft")},
        **{(name, ""): 18 for name in ("semi-pairwise", "semi-consensus", "manual-semi-consensus")},
        **{(name, ""): 18 for name in ("automatic-semi", "automatic-manual")},
        ("semi-intra", ""): 3,
        ("manual-semi-pairwise", ""): 36,
    }
    meshing = read_rows(simulated[1] / "tests.csv")[2]
    assert float(meshing["wilcoxon_p"]) == approx(2 / 2**18, rel=1e-4)
    assert float(meshing["bonferroni_p"]) == approx(3 * 2 / 2**18, rel=1e-4)


def test_a_good_algorithm_is_within_the_observers_variability_and_a_poor_one_is_not(simulated):
    verdicts = Counter((check.automatic_method, check.verdict) for check in simulated[0].automatic)
    assert verdicts == {("good", "within"): 2, ("poor", "outside"): 2}


def test_the_density_map_adds_up_to_the_points_of_one_contour(simulated):
    study = simulated[0]
    density = next(gland_map for gland_map in study.maps if gland_map.kind is MapKind.DENSITY)
    counts = [
        contour.points
        for contour in study.records.contours
        if (contour.entry.method, contour.entry.repeat) == ("manual", 1)
    ]
    assert density.values @ density.gland.vertex_areas / 100 == approx(np.mean(counts), rel=0.02)


def test_the_report_stands_alone_and_everything_says_simulated(simulated):
    page = (simulated[1] / "report.html").read_text(encoding="utf-8")
    assert "observers in this study are simulated" in page
    assert "not a medical device" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert {row["simulated"] for table in simulated[1].glob("*.csv") for row in read_rows(table)} == {"yes"}


def test_the_report_and_its_tables_give_the_agreement_in_volume(simulated):
    page = (simulated[1] / "report.html").read_text(encoding="utf-8")
    rows = read_rows(simulated[1] / "volume_agreement.csv")
    row = next(row for row in rows if (row["scope"], row["first"], row["second"]) == ("manual", "A", "C"))
    volumes = {
        name: [
            float(row["volume_ml"])
            for row in read_rows(simulated[1] / "contours.csv")
            if (row["observer"], row["method"], row["repeat"]) == (name, "manual", "1")
        ]
        for name in "AC"
    }
    assert float(row["bias_ml"]) == approx(np.mean(volumes["A"]) - np.mean(volumes["C"]), abs=0.001)
    assert float(row["lower_ml_low"]) < float(row["lower_ml"]) < float(row["bias_ml_high"]) < 0
    assert (
        "{:.3f} ({:.3f} to {:.3f})".format(*(float(row[f"icc{end}"]) for end in ("", "_low", "_high")))
        in page
    )
    assert "Bland–Altman plots of volume between methods" in page
    assert "Too few cases: 3 are needed" in page
    pairs = Counter(row["between"] for row in read_rows(simulated[1] / "volume_pairs.csv"))
    assert pairs == {"observers": 36, "repeats": 6, "methods": 18 + 4 * 18 + 6}


def test_spheres_give_the_distances_between_their_radii(tmp_path):
    path = tmp_path / "list.csv"
    add_spheres(path, "manual", A=19, B=21)
    add_spheres(path, "semi-automatic", A=20, B=22, C=24)
    add_spheres(path, "semi-automatic", A=20.5)
    records = analyse_study(read_study_list(path)).records

    def get_distances(analysis, *meshings):
        return [pair.asd_mm for pair in records.select_pairs(analysis, *meshings)]

    assert get_distances(Analysis.MANUAL_INTER, "soft") == approx([2, 2], abs=0.1)
    assert get_distances(Analysis.SEMI_PAIRWISE) == approx([2, 4, 2], abs=0.03)
    assert get_distances(Analysis.SEMI_CONSENSUS) == approx([3, 0, 3], abs=0.03)
    assert get_distances(Analysis.SEMI_INTRA) == approx([0.5], abs=0.03)
    assert get_distances(Analysis.MANUAL_SEMI_PAIRWISE) == approx([3, 5, 1, 3], abs=0.03)
    assert get_distances(Analysis.MANUAL_SEMI_CONSENSUS) == approx([3, 1], abs=0.05)


def test_the_map_shows_an_error_at_the_apex_however_the_scan_is_turned(tmp_path):
    path, points = tmp_path / "list.csv", create_sphere_points(20)
    points.positions[points.positions[:, 2] < -17] *= 1.15
    pssm.add_to_study(path, pssm.PointSet(np.roll(points.positions, 1, 1), points.labels), "1", "A", "manual")
    add_spheres(path, "semi-automatic", B=20)
    errors = next(
        gland_map
        for gland_map in analyse_study(read_study_list(path)).maps
        if gland_map.kind is MapKind.MANUAL_SEMI
    )
    heights = errors.gland.vertices[:, 2]
    assert errors.values[[heights.argmin(), heights.argmax()]] == approx([3, 0], abs=0.1)


def test_manual_contours_may_be_masks(tmp_path):
    for observer, radius in (("A", 18), ("B", 20)):
        pssm.add_to_study(
            tmp_path / "list.csv", rasterize_surface(create_ellipsoid(radius), 1.0), "1", observer, "manual"
        )
    [group] = pssm.run_study(tmp_path / "list.csv", tmp_path).groups
    assert (group.meshing, *group.get_values("dice")) == (
        "drawn",
        approx(2 * 18**3 / (18**3 + 20**3), abs=0.01),
    )


def test_names_stay_text_in_the_report_and_the_tables(tmp_path):
    names = ["<script>alert(1)</script>", '=HYPERLINK("x")', "$\\frac{$ <b>&医"]
    path = tmp_path / "list.csv"
    for name, radius, method in zip(
        names, (20, 21, 22), ("semi-automatic",) * 2 + ("automatic",), strict=True
    ):
        pssm.add_to_study(path, create_ellipsoid(radius), "007", name, method)
    pssm.run_study(path, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    plot = ElementTree.fromstring(base64.b64decode(re.findall(r'base64,([^"]*)', page)[-1]))
    assert names[2] in "".join(plot.itertext())
    assert read_rows(tmp_path / "out/observers.csv")[1]["observer"] == f"'{names[1]}"
    read_back = read_table(tmp_path / "out/contours.csv", ["case", "observer"])
    assert {(row["case"], row["observer"]) for row in read_back} == {("007", name) for name in names}


def test_unusable_contours_are_named_and_the_rest_is_analysed(tmp_path, capsys):
    path = tmp_path / "list.csv"
    for observer, centre in (("A", (40, 40, 0)), ("B", (41, 40, 0)), ("C", (-40, -40, 0))):
        pssm.add_to_study(path, create_ellipsoid(20, centre), "1", observer, "semi-automatic")
    pssm.add_to_study(path, create_ellipsoid(20, (40, 40, 90)), "1", "net", "automatic")
    with path.open("a") as stream:
        stream.write("1,D,manual,1,lost.fcsv\n1,E,manual,1,\n")
    assert main(["study", str(path), "-o", str(tmp_path), "--jobs", "1", "--progress", "lines"]) == 1
    printed = capsys.readouterr()
    assert "progress 1.000 Done" in printed.out
    assert "Rows without a file: 1" in printed.out
    assert re.search(r"line 4 .*RAS.*\n.*line 5 .*scored.*\n.*line 6 .*lost.fcsv", printed.err)
    assert "lost.fcsv" in (tmp_path / "report.html").read_text(encoding="utf-8")
    dice = {
        row["analysis"]: row["median"]
        for row in read_rows(tmp_path / "summary.csv")[::-1]
        if row["measure"] == "dice"
    }
    assert {name: float(value) for name, value in dice.items()} == approx(
        {"semi-pairwise": 0.9625, "automatic-semi": 0}, abs=0.002
    )


def test_a_file_listed_twice_is_pointed_out(tmp_path):
    add_spheres(tmp_path / "list.csv", "semi-automatic", A=20)
    with (tmp_path / "list.csv").open("a") as stream:
        stream.write("1,B,semi-automatic,1,contours/1_A_semi-automatic_1.vtp\n")
    pssm.run_study(tmp_path / "list.csv", tmp_path)
    assert "as an earlier one: 1, starting at line 3" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


def test_a_single_contour_gives_a_report_that_says_so(tmp_path):
    add_spheres(tmp_path / "list.csv", "automatic", net=20)
    pssm.run_study(tmp_path / "list.csv", tmp_path)
    assert "Nothing could be compared" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_study_replaces_nothing_unasked_and_never_its_list(tmp_path):
    add_spheres(tmp_path / "contours.csv", "semi-automatic", A=20)
    with pytest.raises(pssm.InputError, match="is an input"):
        pssm.run_study(tmp_path / "contours.csv", tmp_path, overwrite=True)
    (tmp_path / "report.html").write_text("mine")
    with expect_option_required("overwrite"):
        pssm.run_study(tmp_path / "contours.csv", tmp_path)


def test_one_command_makes_an_example_study_in_parallel(tmp_path, capsys, monkeypatch):
    assert main(["example-study", "-o", str(tmp_path), "--cases", "1", "--jobs", "2"]) == 0
    assert "simulated" in capsys.readouterr().out
    assert len(read_rows(tmp_path / "contours.csv")) == len(read_study_list(tmp_path / "study.csv")) == 17
    assert "Simulated D" in (tmp_path / "report.html").read_text(encoding="utf-8")

    # The same workers, from another folder.
    monkeypatch.chdir(tmp_path)
    add_spheres("more.csv", "semi-automatic", A=20)
    assert len(analyse_study(read_study_list("more.csv"), jobs=2).records.contours) == 1
