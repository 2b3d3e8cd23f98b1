"""The region-based appearance model: a Gaussian mixture each for foreground and background."""

import warnings
from dataclasses import asdict, dataclass

import numpy as np
from scipy import special

from prostate_ssm.core.model import Arrays, get_validated_array, prefix_arrays, select_prefixed_arrays
from prostate_ssm.levelset.texture import FEATURE_COUNT

COMPONENTS = 5
# Added to each variance; the features have deviations near 1.
VARIANCE_FLOOR = 0.01
# Run to convergence, the components drift from positions to textures, and classify worse.
TRAINING_ITERATIONS = 3
ADAPTING_ITERATIONS = 1


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray
    """Each component's Cholesky factor of its precision."""

    @classmethod
    def from_samples(cls, samples: np.ndarray, seed: int) -> "Mixture":
        """Fit a mixture to `samples`, initialized by k-means on the first three features, which are the
        position.
        """
        from sklearn.cluster import KMeans

        cluster = KMeans(COMPONENTS, random_state=seed).fit_predict(samples[:, :3])
        parts = [samples[cluster == index].astype(float) for index in range(COMPONENTS)]
        floor = VARIANCE_FLOOR * np.eye(samples.shape[1])
        start = cls(
            np.array([len(part) / len(samples) for part in parts]),
            np.array([part.mean(axis=0) for part in parts]),
            np.linalg.cholesky(np.linalg.inv([np.cov(part.T, bias=True) + floor for part in parts])),
        )
        return start.refit(samples, TRAINING_ITERATIONS)

    def refit(self, samples: np.ndarray, iterations: int) -> "Mixture":
        """Return the mixture after `iterations` steps of expectation maximization on `samples`."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        mixture = GaussianMixture(
            COMPONENTS,
            reg_covar=VARIANCE_FLOOR,
            max_iter=iterations,
            weights_init=self.weights / self.weights.sum(),
            means_init=self.means,
            precisions_init=self.whiteners @ self.whiteners.transpose(0, 2, 1),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(samples.astype(float))
        return Mixture(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)

    def compute_log_density(self, features: np.ndarray) -> np.ndarray:
        distances = [
            np.square((features - mean) @ whitener).sum(axis=1)
            for mean, whitener in zip(self.means, self.whiteners, strict=True)
        ]
        scales = np.log(self.weights) + np.linalg.slogdet(self.whiteners / np.sqrt(2 * np.pi)).logabsdet
        return special.logsumexp(scales[:, None] - np.array(distances) / 2, axis=0)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Mixture":
        return cls(
            get_validated_array(arrays, "weights", COMPONENTS),
            get_validated_array(arrays, "means", COMPONENTS, FEATURE_COUNT),
            get_validated_array(arrays, "whiteners", COMPONENTS, FEATURE_COUNT, FEATURE_COUNT),
        )


@dataclass(frozen=True)
class Tissue:
    """The training voxels of one class, and its mixture."""

    samples: np.ndarray
    mixture: Mixture

    def compute_log_evidence(self, features: np.ndarray) -> np.ndarray:
        """Return the log likelihood of `features` plus the log prior, which is proportional to the sample
        count.
        """
        return self.mixture.compute_log_density(features) + np.log(len(self.samples))

    def adapt(self, features: np.ndarray) -> "Tissue":
        pooled = np.concatenate([self.samples, features])
        return Tissue(self.samples, self.mixture.refit(pooled, ADAPTING_ITERATIONS))

    def to_arrays(self) -> Arrays:
        return asdict(self.mixture) | {"samples": self.samples.astype(np.float16)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Tissue":
        return cls(get_validated_array(arrays, "samples", None, FEATURE_COUNT), Mixture.from_arrays(arrays))


@dataclass(frozen=True)
class Appearance:
    foreground: Tissue
    background: Tissue

    @classmethod
    def from_samples(cls, samples: np.ndarray, inside: np.ndarray, seed: int) -> "Appearance":
        return cls(
            *(Tissue(part, Mixture.from_samples(part, seed)) for part in (samples[inside], samples[~inside]))
        )

    def compute_log_odds(self, features: np.ndarray) -> np.ndarray:
        """Return the log posterior odds of foreground for each row of `features`."""
        return self.foreground.compute_log_evidence(features) - self.background.compute_log_evidence(features)

    def adapt(self, features: np.ndarray, inside: np.ndarray) -> "Appearance":
        """Return the mixtures refitted to the training voxels plus `features`, which `inside` labels."""
        return Appearance(self.foreground.adapt(features[inside]), self.background.adapt(features[~inside]))

    def to_arrays(self) -> Arrays:
        return prefix_arrays(foreground=self.foreground.to_arrays(), background=self.background.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Appearance":
        return cls(
            *(
                Tissue.from_arrays(select_prefixed_arrays(arrays, name))
                for name in ("foreground", "background")
            )
        )
