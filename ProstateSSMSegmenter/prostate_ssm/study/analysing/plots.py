"""The report's plots."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from prostate_ssm.metrics.error_surface import create_colour_scale
from prostate_ssm.reporting.surfaces import FROM_APEX, FROM_BASE, create_scale, draw_surface
from prostate_ssm.study.analysing.maps import GlandMap, MapKind
from prostate_ssm.study.analysing.volumes import ML, VolumeAgreement

WIDTH = 10.0
MAX_DOTS = 300
_INK, _FILL, _RED = "#1f4e79", "#d6e4f0", "#b3261e"

Panel = tuple[str, str, Mapping[str, np.ndarray]]
"""A title, the quantity, and the named samples to set side by side."""


def create_box_plots(panels: Sequence[Panel]) -> Figure:
    """Return box plots of `panels`, with the values as dots. Panels of one quantity share a scale."""
    figure = Figure((WIDTH * max(len(panels), 2) / max(len(panels), 3), 3.3), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, quantity, samples) in zip(row, panels, strict=True):
        axes.boxplot(
            list(samples.values()),
            widths=0.55,
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": _FILL, "edgecolor": _INK},
            medianprops={"color": _RED, "linewidth": 2},
        )
        for index, values in enumerate(samples.values(), 1):
            dots = np.sort(values)[np.linspace(0, len(values) - 1, min(len(values), MAX_DOTS)).astype(int)]
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(dots))
            axes.plot(index + jitter, dots, ".", color=_INK, alpha=0.45, markersize=4)
        labels = [f"{_truncate_name(name)}\nn = {len(values)}" for name, values in samples.items()]
        axes.set_xticks(range(1, len(samples) + 1), labels, fontsize="small", parse_math=False)
        axes.set_title(title, fontsize="medium")
        axes.set_ylabel(quantity)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        if quantity != "Dice":
            alike = [
                values
                for _, other, other_samples in panels
                if other == quantity
                for values in other_samples.values()
            ]
            axes.set_ylim(0, 1.06 * max(np.concatenate(alike).max(), 0.1))
    return figure


def create_bland_altman_plots(agreements: Sequence[VolumeAgreement]) -> Figure:
    """Return Bland-Altman plots of `agreements` on one scale, with the intervals of the bias and limits as
    bands.
    """
    columns = 2 if len(agreements) == 4 else min(len(agreements), 3)
    rows = -(-len(agreements) // columns)
    figure = Figure((WIDTH * max(columns, 1.5) / 3, 2.9 * rows), layout="constrained")
    half_range = 0.1
    for index, agreement in enumerate(agreements, 1):
        shared = figure.axes[0] if figure.axes else None
        axes = figure.add_subplot(rows, columns, index, sharex=shared, sharey=shared)
        (first, second), limits = agreement.volumes_ml, agreement.limits[ML]
        axes.axhline(0, color="0.6", linewidth=0.6)
        for line, colour, style in (
            (limits.bias, _RED, "-"),
            (limits.lower, _INK, "--"),
            (limits.upper, _INK, "--"),
        ):
            if line:
                axes.axhspan(line.low, line.high, color=colour, alpha=0.1, linewidth=0)
                axes.axhline(line.value, color=colour, linestyle=style, linewidth=1)
        means, differences = (first + second) / 2, first - second
        axes.plot(means, differences, ".", color=_INK, alpha=0.6, rasterized=len(means) > MAX_DOTS)
        title = f"{_truncate_name(agreement.scope, 36)}\n"
        title += f"{_truncate_name(agreement.first)} − {_truncate_name(agreement.second)}"
        title += f"\nbias {limits.bias.value:+z.1f}, " if limits.bias else "\n"
        title += f"limits {limits.lower.value:+z.1f} to {limits.upper.value:+z.1f}"
        half_range = max(half_range, *abs(differences), -limits.lower.value, limits.upper.value)
        axes.set_title(title, fontsize="small", parse_math=False)
        axes.set(xlabel="Mean volume (mL)", ylabel="Difference (mL)")
        axes.spines[["top", "right"]].set_visible(False)
    # With few cases the bands would flatten the dots, so they may run off the scale.
    figure.axes[0].set_ylim(-1.4 * half_range, 1.4 * half_range)
    return figure


def create_map_figure(maps: Sequence[GlandMap]) -> Figure:
    """Return a figure with a column for each of `maps`, seen from the apex and from the base."""
    figure = Figure((WIDTH * max(len(maps), 2) / 4, 5.6), layout="constrained")
    distances = [np.nanmax(gland_map.values) for gland_map in maps if gland_map.kind is not MapKind.DENSITY]
    for column, gland_map in zip(figure.subfigures(1, len(maps), squeeze=False)[0], maps, strict=True):
        if gland_map.kind is MapKind.DENSITY:
            scale = create_scale(colormaps["viridis"](np.arange(256)), 0, gland_map.values.max())
        else:
            scale = create_scale(create_colour_scale(), 0, max(np.ceil(2 * max(distances)) / 2, 0.5))
        column.suptitle(gland_map.kind.label.replace(": ", "\n"), fontsize="medium", fontweight="bold")
        views = column.subplots(2, 1)
        for axes, view in zip(views, (FROM_APEX, FROM_BASE), strict=True):
            draw_surface(axes, gland_map.gland, gland_map.values, scale, view)
        column.colorbar(
            scale, ax=views, location="bottom", label=gland_map.kind.unit, shrink=0.8, aspect=14, pad=0.02
        )
    return figure


def _truncate_name(name: str, max_length: int = 22) -> str:
    return name if len(name) <= max_length else f"{name[: max_length - 1]}…"
