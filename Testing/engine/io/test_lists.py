import csv

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.errors import InputError
from prostate_ssm.io.results import write_result
from prostate_ssm.io.tables import read_table, write_table
from support.samples import (
    assert_same_image,
    create_ellipsoid,
    create_image_like,
    create_result,
    create_scan,
    write_segmentation,
)

LIST = "case,image file,seconds\n007,scans/é.nii,1.5\n1e3,b.nii,\n"
SAVED = {
    "plain": LIST,
    "byte-order mark": "\ufeff" + LIST,
    "semicolons": LIST.replace(",", ";").replace("1.5", "1,5"),
    "Excel's delimiter line": "sep=;\n" + LIST.replace(",", ";"),
    "tabs": LIST.replace(",", "\t"),
    "letter case and spaces": LIST.replace("case,image file", " CASE , Image-File ").replace(
        "007,", " 007 , "
    ),
    "empty rows": "\n" + LIST.replace("\n", "\r\n,,\r\n\r\n"),
    "a title": "Study of 2026, arm A,,\nOne case a line\n" + LIST,
    "a margin and other columns": "".join(f",{line},note\n" for line in LIST.splitlines()),
    "a line of totals": LIST + "Total,,1.5",
    "a word for no value": LIST.replace("b.nii,", "b.nii,n/a"),
    "backslashes": LIST.replace("/", "\\"),
    "a repeated header": LIST.replace("1e3", "case,image file,seconds\n1e3"),
}


def write_text(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(text.encode(encoding))
    return path


def read_cells(path):
    rows = read_table(path, ["case", "image_file"], ["seconds"])
    return [(row["case"], row.resolve_path("image_file"), row.parse_number("seconds")) for row in rows]


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_list_reads_the_same_however_a_spreadsheet_saved_it(tmp_path, text):
    expected = [("007", tmp_path / "scans/é.nii", 1.5), ("1e3", tmp_path / "b.nii", None)]
    assert read_cells(write_text(tmp_path / "a.csv", text)) == expected


@pytest.mark.parametrize(
    "text, encoding, cause",
    [
        (LIST, "cp1252", "line 2.*CSV UTF-8"),
        (LIST, "utf-16", "CSV UTF-8"),
        (LIST.replace("image file", "scan"), "utf-8", "no column named image_file"),
        (LIST.replace("seconds", "Case"), "utf-8", "more than one column named case"),
        (LIST.replace("1.5", "1,5"), "utf-8", "line 2: it has more cells"),
        (LIST.replace("1.5", '"1,500"'), "utf-8", "line 2.*ambiguous"),
        (LIST.replace("1.5", "soon"), "utf-8", "line 2: seconds must be a number, not 'soon'"),
        (LIST.replace("1.5", '"1.5'), "utf-8", "quote"),
    ],
    ids=range(8),
)
def test_an_ambiguous_list_gets_its_cause(tmp_path, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read_cells(write_text(tmp_path / "a.csv", text, encoding))


@pytest.mark.parametrize("typed", ["1200.25", "1200,25", "1,200.25", "1.200,25", "1\xa0200,25", "1'200.25"])
def test_a_number_is_read_however_its_marks_are_set(tmp_path, typed):
    path = write_text(tmp_path / "a.csv", f"case;image file;seconds\nAnn\xa0Lee;a.nii;{typed}")
    assert read_cells(path) == [("Ann Lee", tmp_path / "a.nii", 1200.25)]


def test_another_encoding_does_no_harm_in_a_column_that_is_not_used(tmp_path):
    path = write_text(tmp_path / "a.csv", "case,image file,note\n007,a.nii,déjà vu\n", "cp1252")
    assert read_cells(path) == [("007", tmp_path / "a.nii", None)]


def test_text_that_a_spreadsheet_would_run_is_written_as_text(tmp_path):
    write_table(tmp_path / "a.csv", ["case", "mm"], [["=1+1", -1.5], {"case": "@home", "mm": float("nan")}])
    with (tmp_path / "a.csv").open() as table:
        assert list(csv.reader(table)) == [["case", "mm"], ["'=1+1", "-1.5"], ["'@home", ""]]


def test_the_list_of_real_cases_is_read_as_it_is(data):
    with (data / "cases.csv").open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    assert rows
    assert [(c.name, c.site, c.image_path, c.spacing_known) for c in read_cases(data / "cases.csv")] == [
        (r["case"], r["site"], data / r["image"] if r["image"] else None, r["slice_spacing"] != "assumed")
        for r in rows
    ]


@pytest.mark.parametrize(
    "image, mask",
    [
        ("{}_t2.nii.gz", "{}_mask.nii.gz"),
        ("{}.mha", "{}_segmentation.mha"),
        ("{}.nrrd", "{}.seg.nrrd"),
        ("{}.nrrd", "{}-label.nrrd"),
        ("{}/T2W.nii", "{}/Mask.nii"),
        ("images/{}.nii", "masks/{}.stl"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
    ],
)
def test_scans_and_masks_in_a_folder_pair_up_by_name(tmp_path, image, mask):
    names = ["007", "07"]
    files = [
        [write_text(tmp_path / pattern.format(name), "x") for pattern in (image, mask)] for name in names
    ]
    write_text(tmp_path / "._007_mask.nii.gz", "x")
    cases = read_cases(tmp_path)
    assert [case.name for case in cases] == names
    assert [[case.image_path, case.mask_path] for case in cases] == files


def test_a_misnamed_mask_is_not_taken_for_one_without_a_scan(tmp_path):
    for name in ("a_t2.nii", "a_mask.nii", "b_t2.nii", "bb_mask.nii"):
        write_text(tmp_path / name, "x")
    with pytest.raises(InputError, match=r"which scan goes with.*bb_mask"):
        read_cases(tmp_path)


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("1,a.nii\n1,b.nii", "line 3: the case '1' is already on line 2"),
        ("1,a.nii\n2,./a.nii", "line 3: the mask './a.nii' is already on line 2"),
        ("1,c.nii", r"line 2: .*c\.nii does not exist"),
        ("1,", "line 2: it names no mask"),
    ],
)
def test_a_faulty_case_is_named_by_its_line(tmp_path, rows, cause):
    write_text(tmp_path / "a.nii", "x"), write_text(tmp_path / "b.nii", "x")
    with pytest.raises(InputError, match=cause):
        read_cases(write_text(tmp_path / "cases.csv", f"case,mask\n{rows}"))


def test_one_scan_cannot_be_two_cases_and_a_site_is_one_whatever_its_letter_case(tmp_path):
    for name in "abcd":
        write_text(tmp_path / f"{name}.nii", "x")
    write_text(tmp_path / "cases.csv", "image,mask,site\na.nii,b.nii,UCL\nc.nii,d.nii,ucl")
    assert [case.site for case in read_cases(tmp_path)] == ["UCL", "UCL"]
    write_text(tmp_path / "cases.csv", "case,image,mask\n1,a.nii,b.nii\n2,a.nii,d.nii")
    with pytest.raises(InputError, match=r"the image 'a\.nii' is already on line 2"):
        read_cases(tmp_path)


@pytest.fixture
def read_listed_mask(tmp_path):
    sitk.WriteImage(create_scan(), tmp_path / "scan.nrrd")

    def read_mask(cells):
        (case,) = read_cases(write_text(tmp_path / "cases.csv", f"image,mask,segment\nscan.nrrd,{cells}"))
        return case.read_mask()

    return read_mask


def test_a_cropped_mask_or_a_surface_comes_on_the_grid_of_its_scan(tmp_path, read_listed_mask):
    cropped = create_scan()[5:-5, 9:-9, 2:-2]
    segments = [("mine", create_ellipsoid(cropped)), ("rest", ~create_ellipsoid(cropped))]
    write_segmentation(tmp_path / "a.seg.nrrd", cropped, segments)
    write_result(create_result(resolution=200), tmp_path / "b.stl")
    assert_same_image(
        read_listed_mask("a.seg.nrrd,mine"),
        create_image_like(create_scan(), create_ellipsoid(create_scan()).astype(np.uint8)),
    )
    assert (sitk.GetArrayFromImage(read_listed_mask("b.stl")) != create_ellipsoid(create_scan())).sum() < 10


def test_a_mask_that_is_elsewhere_or_has_lost_its_origin_is_not_learned_from(tmp_path, read_listed_mask):
    write_result(create_result(centre=(-12, 31, 47)), tmp_path / "mirrored.stl")
    shifted = create_result().mask(create_scan())
    shifted.SetOrigin(np.add(shifted.GetOrigin(), 5))
    sitk.WriteImage(shifted, tmp_path / "shifted.nii")
    for name in ("mirrored.stl", "shifted.nii"):
        with pytest.raises(InputError, match=r"does not lie on its scan.*RAS and LPS"):
            read_listed_mask(name)
