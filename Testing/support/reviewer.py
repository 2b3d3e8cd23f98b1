"""A clinician at the worklist, by keys. Run as a program, it reviews some cases and waits to be killed."""

import csv
import sys


def open_cohort(user, directory, name="AB"):
    user.type(user.panel.finish.ui.reviewerEdit, name)
    write(user, "W", directory)


def write(user, key, text):
    """Into the field that a key leads to."""
    user.keys(key)
    user._type(str(text))
    user.keys("Return")


def get_current_case_name(user):
    return user.panel.case.volume.GetName()


def correct(user):
    """Ends the gland two slices above the one that the case opens on. Returns the volume then shown."""
    before = user.panel.measurements.ui.volumeLabel.text
    for keys in ("PgUp", "PgUp", "E"):
        user.keys(keys)
    after = user.panel.measurements.ui.volumeLabel.text
    assert after != before, user.panel.points.ui.errorLabel.text
    return float(after.split()[0])


def read_table(directory):
    with (directory / "cohort.csv").open(encoding="utf-8-sig", newline="") as stream:
        return {row["case"]: row for row in csv.DictReader(stream)}


def review_half(directory):
    import host

    host.start()
    from host.user import User

    user = User(host.open_window())
    user.window.activateWindow()
    open_cohort(user, directory)
    for action in ("accept", "correct", "reject", "accept", "skip"):
        case, volume = get_current_case_name(user), correct(user) if action == "correct" else ""
        if action == "reject":
            write(user, "W", "motion")
        user.keys({"reject": "X", "skip": "."}.get(action, "C"))
        print(action, case, volume, flush=True)
    print("lose", get_current_case_name(user), correct(user), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    review_half(sys.argv[1])
