"""Figures from Lenfant et al., Med Phys 2025;52:e18025, to set beside a study's own."""

from prostate_ssm.study.analysing.statistics import Normal, Quartiles

CITATION = "Lenfant et al., Med Phys 2025;52:e18025"

ASD_MM = {
    ("manual-inter", "strict"): Quartiles(2.6, 2.3, 3.0),
    ("manual-inter", "soft"): Quartiles(1.5, 1.2, 1.8),
    ("manual-intra", "strict"): Quartiles(2.2, 1.9, 2.5),
    ("manual-intra", "soft"): Quartiles(1.0, 0.8, 1.1),
    ("meshing-error", "strict"): Quartiles(2.2, 1.9, 2.5),
    ("meshing-error", "soft"): Quartiles(0.5, 0.4, 0.6),
    ("semi-pairwise", ""): Quartiles(1.4, 1.1, 1.9),
    ("semi-consensus", ""): Quartiles(1.3, 1.0, 1.7),
    ("semi-intra", ""): Quartiles(1.2, 0.9, 1.7),
    ("manual-semi-pairwise", ""): Quartiles(1.43, 1.20, 1.90),
    ("manual-semi-consensus", ""): Quartiles(1.38, 1.09, 1.78),
}
"""By analysis and meshing."""

EARLIER_MANUAL_AGAINST_SEMI_MM = {
    "Tutar et al. 2006": Normal(1.26, 0.41),
    "Gong et al. 2004": Normal(1.36, 0.58),
    "Shen et al. 2003": Normal(3.20, 0.87),
    "Pathak et al. 2000": Normal(4.0, 1.5),
}
"""As the paper's Table 1 quotes them."""
