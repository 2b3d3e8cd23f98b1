"""Trains the default method in each of five folds and without each site, for the other benchmarks."""

from joblib import Parallel, delayed

from prostate_ssm.boundary.training import train_boundary_model
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.learning.examples import ExampleCache
from prostate_ssm.methods import save_model
from prostate_ssm.segmenting.automatic import with_default_name
from prostate_ssm.threads import limit_blas_threads
from prostate_ssm.validation.cross_validation import Fold, create_k_folds, create_leave_one_site_out_folds
from protocol import create_parser, get_model_path


@limit_blas_threads()
def train_folds(folds: list[Fold]) -> None:
    """Augmenting a scan learns nothing from other scans, so folds can share it."""
    prepared: ExampleCache = {}
    for fold in folds:
        model = with_default_name(train_boundary_model(fold.training, prepared=prepared))
        save_model(model, get_model_path(fold), overwrite=True)
        print(f"Trained {fold.name}", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="folds at a time; each needs about 5 GB")
    parser.add_argument("folds", nargs="*", help="such as fold-2 or UCL (default: all)")
    arguments = parser.parse_args()
    cases = read_cases(arguments.data / "cases.csv")
    folds = [*create_k_folds(cases), *create_leave_one_site_out_folds(cases)]
    chosen = [fold for fold in folds if fold.name in arguments.folds or not arguments.folds]
    jobs = arguments.jobs
    Parallel(jobs)(delayed(train_folds)(chosen[first::jobs]) for first in range(jobs))


if __name__ == "__main__":
    main()
