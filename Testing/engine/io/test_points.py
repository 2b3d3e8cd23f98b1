import json
import re

import numpy as np
import pytest

from prostate_ssm.errors import InputError
from prostate_ssm.io.points import read_points

LPS = [[1.5, -2.25, 30], [-4, 5.125, 60.5]]
FCSV = """# Markups fiducial file version = 5.6
# CoordinateSystem = LPS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,1.5,-2.25,30,0,0,0,1,1,1,0,Apex,,,2,0
2,0,0,0,0,0,0,1,1,1,0,never placed,,,0,0
3,9,9,9,0,0,0,1,1,1,0,under the cursor,,,1,0
4,-4,5.125,60.5,0,0,0,1,1,1,0,007,"a note, quoted",,2,0
5,9,9,9,0,0,0,1,1,1,0,skipped,,,3,0
"""
IN_RAS = FCSV.replace("1.5,-2.25", "-1.5,2.25").replace("-4,5.125", "4,-5.125")
TEXTS = {
    "plain": FCSV,
    "RAS": IN_RAS.replace("LPS", "RAS"),
    "code 0": IN_RAS.replace("LPS", "0"),
    "code 1": FCSV.replace("LPS", "1"),
    "Windows": "\ufeff" + FCSV.replace("\n", "\r\n"),
    "padded to 17 cells": FCSV.replace("\n", ",\n"),
    "semicolons in the rows alone": FCSV[: FCSV.index("1,1.5")]
    + FCSV[FCSV.index("1,1.5") :].replace(",", ";"),
    "whole numbers with a point": FCSV.replace(",0,0\n", ",0.0,0.0\n"),
    "a line of totals": "label,l,p,s\nApex,1.5,-2.25,30\n007,-4,5.125,60.5\nTotal,-2.5,2.875,90.5",
    "no line of columns": re.sub("# columns.*\n", "", FCSV),
    "old Mac": FCSV.replace("\n", "\r"),
    "padded by a spreadsheet": FCSV.replace("\n", ",,\n") + ",,,,,,\n",
    "semicolons and decimal commas": FCSV.replace(",", ";").replace(".", ","),
    "tabs": FCSV.replace(",", "\t"),
    "quoted comments": FCSV.replace("# columns = id", '"# columns = id"')
    .replace("# Co", '"# Co')
    .replace("LPS", 'LPS"'),
    "a title and blank lines": "Case 12\n\n" + FCSV.replace("\n", "\n\n"),
    "Slicer 3": "# columns = label,x,y,z,sel,vis\nApex,-1.5,2.25,30,1,1\n007,4,-5.125,60.5,1,1",
    "table in LPS": "label,l,p,s,defined\nApex,1.5,-2.25,30,1\nopen,0,0,0,0\n007,-4,5.125,60.5,1\n",
    "table in RAS": "Label;R;A;S\nApex;-1,5;2,25;30\n007;4;-5,125;60,5\n",
}


def write_text(path, text):
    path.write_bytes(text.encode())
    return path


def create_markups_json(points, **fields):
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points, **fields}]})


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_every_way_of_saving_a_table_of_points_gives_the_placed_ones(tmp_path, text):
    points = read_points(write_text(tmp_path / "a.fcsv", text))
    assert (points.positions.tolist(), points.labels) == (LPS, ["Apex", "007"])


@pytest.mark.parametrize(
    "fields, scale",
    [
        ({}, [1, 1, 1]),
        ({"coordinateSystem": "RAS"}, [-1, -1, 1]),
        ({"coordinateSystem": "LPS", "coordinateUnits": ["um", "UCUM", "micrometer"]}, [1000] * 3),
    ],
)
def test_markups_json_gives_the_placed_points_in_lps_millimetres(tmp_path, fields, scale):
    first, second = (np.array(LPS) * scale).tolist()
    points = [
        {"label": " Apex", "position": first, "positionStatus": "defined"},
        *(
            {"position": [9, 9, 9], "positionStatus": status}
            for status in ("undefined", "preview", "missing")
        ),
        {"label": "never placed", "position": "", "positionStatus": "undefined"},
        {"position": second},
    ]
    found = read_points(write_text(tmp_path / "a.mrk.json", "\ufeff" + create_markups_json(points, **fields)))
    np.testing.assert_allclose(found.positions, LPS)
    assert found.labels == ["Apex", "point 6"]


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.fcsv", FCSV.replace("# CoordinateSystem = LPS\n", ""), "does not say whether it is RAS or LPS"),
        ("a.csv", "label,x,y,z\na,1,2,3\n", "does not say whether it is RAS or LPS"),
        ("a.fcsv", FCSV.replace("LPS", "IJK"), "coordinate system 'IJK'"),
        ("a.fcsv", FCSV.replace("5.125", "#VALUE!"), "line 7.*not three numbers"),
        ("a.fcsv", FCSV.replace("5.125", "nan"), "line 7.*not three numbers"),
        ("a.fcsv", FCSV.replace("5.125", "5125000321"), "'007'.*decimal points"),
        ("a.fcsv", FCSV.replace(".", ","), "line 4.*decimal commas"),
        ("a.fcsv", FCSV[: FCSV.index("60.5") + 1], "line 7.*too few cells"),
        ("a.fcsv", "Dear colleague,\n", "not a point file"),
        ("a.mrk.json", create_markups_json([{"position": [1, 2, 3]}])[:-9], "truncated"),
        (
            "a.mrk.json",
            create_markups_json([{"label": "base", "position": [1, 2]}]),
            "'base' is not three numbers",
        ),
        ("a.mrk.json", create_markups_json([]), "no placed points"),
        ("a.mrk.json", create_markups_json([{"position": [1, 2, 3]}], type="ROI"), "region of interest"),
        ("a.json", '{"name": "a package"}', "another format"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_or_broken_point_file_gets_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(write_text(tmp_path / name, text))


def test_too_many_points_are_refused(tmp_path):
    with pytest.raises(InputError, match="limit is 100,000 points"):
        read_points(write_text(tmp_path / "a.csv", "l,p,s\n" + "1,2,3\n" * 100_001))


@pytest.mark.parametrize(
    "name, count, first",
    [
        ("fcsv/perklab_prostate_anchor.fcsv", 26, (42.311, 0, 42.689)),
        ("fcsv/slicer3_legacy_6col.fcsv", 56, (-12.5, 93.5, 7.5)),
        ("fcsv/slicetracker_prostate_targets.fcsv", 2, (-3.418, -9.344, -11.841)),
        ("fcsv/v4.4_code0_crlf_L1.fcsv", 2, (-43.377, -23.134, 0)),
        ("fcsv/v4.6_code0.fcsv", 5, (-128.019, -125.141, 26.192)),
        ("fcsv/v4.8_code0_crlf.fcsv", 41, (-111.987, -312.757, -148.078)),
        ("fcsv/v4.10_code0.fcsv", 32, (0.2365, -3.362, -3.64)),
        ("fcsv/v4.11_LPS.fcsv", 41, (-0.259, 432.847, 164.893)),
        ("fcsv/v4.11_RAS.fcsv", 32, (-0.098, -19.587, 15.594)),
        ("fcsv/v4.11_RAS_16col_trailing_commas.fcsv", 32, (-0.35, -19.73, 14.24)),
        ("fcsv/v4.13_LPS.fcsv", 41, (-0.271, 436.243, 167.8235)),
        ("fcsv/v5.6_RAS_crlf.fcsv", 55, (-10.232, -3.718, 6.695)),
        ("mrk_json/points_v1.0.3_mouse.mrk.json", 51, (-9.233, -25.233, 10.410)),
        ("mrk_json/slicer_ACPC.mrk.json", 2, (-0.5, 21.5, -9.5)),
        ("mrk_json/slicer_midsag.mrk.json", 56, (-12.5, 93.5, 7.5)),
    ],
)
def test_real_files_from_slicer_3_to_5(data, name, count, first):
    points = read_points(data / "formats" / name)
    assert len(points.labels) == count
    np.testing.assert_allclose(points.positions[0], first, atol=1e-3)
