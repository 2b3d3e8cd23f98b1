"""The whole analysis of an observer study."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from joblib import Parallel, delayed

from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.study.analysing.automatic import AutomaticCheck, check_automatic_methods
from prostate_ssm.study.analysing.case import analyse_case
from prostate_ssm.study.analysing.maps import GlandMap
from prostate_ssm.study.analysing.observers import ObserverSummary, summarise_observers
from prostate_ssm.study.analysing.records import CaseResults
from prostate_ssm.study.analysing.summary import (
    Contrast,
    Group,
    MeshingTest,
    compute_contrasts,
    group_pairs,
    run_meshing_tests,
)
from prostate_ssm.study.analysing.volumes import VolumeAgreement, compute_volume_agreements
from prostate_ssm.study.collecting.listing import Entry


@dataclass(frozen=True)
class Study:
    """The analysis of an observer study, from which its tables and its report are written.

    Attributes
    ----------
    entries
        The rows of the list, including those without a file.
    records
        The measures of each contour and pair. Its `problems` name the contours that were left out.
    groups, observers, meshing_tests, contrasts, automatic, maps, volumes
        The summaries and tests in the sections of the report.
    """

    entries: Sequence[Entry]
    """The list's rows, including those that have no file yet."""
    records: CaseResults
    groups: list[Group]
    observers: list[ObserverSummary]
    meshing_tests: list[MeshingTest]
    contrasts: list[Contrast]
    automatic: list[AutomaticCheck]
    maps: list[GlandMap]
    volumes: list[VolumeAgreement]

    @property
    def is_simulated(self) -> bool:
        return any(entry.simulated for entry in self.entries)


def analyse_study(entries: Sequence[Entry], jobs: int = 1, progress: Progress = ignore_progress) -> Study:
    """Analyse `entries` case by case in `jobs` processes (-1 for one per core), keeping only the figures."""
    cases = defaultdict(list)
    for entry in entries:
        if entry.file:
            cases[entry.case].append(entry)
    names = sorted(cases)
    records = CaseResults()
    progress(0, "Comparing contours")
    results = Parallel(jobs, return_as="generator")(
        delayed(_analyse_in_directory)(Path.cwd(), cases[name]) for name in names
    )
    for done, (name, result) in enumerate(zip(names, results, strict=True), 1):
        records.add(result)
        progress(done / len(names), f"Compared case {name}")
    records.problems.sort(key=lambda problem: problem.entry.line)
    groups = group_pairs(records)
    return Study(
        entries,
        records,
        groups,
        summarise_observers(records),
        run_meshing_tests(records),
        compute_contrasts(groups),
        check_automatic_methods(records),
        [sums.to_map(kind) for kind, sums in records.maps.items() if sums.contours],
        compute_volume_agreements(records.contours),
    )


def _analyse_in_directory(directory: Path, entries: Sequence[Entry]) -> CaseResults:
    """Analyse one case with `directory` as the working directory, since reused workers keep an earlier
    one.
    """
    with chdir(directory):
        return analyse_case(entries)
