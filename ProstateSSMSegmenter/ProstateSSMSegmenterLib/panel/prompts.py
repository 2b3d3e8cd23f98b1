"""What the Points section tells the user to do next, and what it warns of."""

from typing import NamedTuple

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.point_labels import PointRole
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.logic.fitting import findEndPoints


class Prompt(NamedTuple):
    title: str
    hint: str
    diagram: str = "boundary"


def getPrompt(work: SegmentationController | None, isPlacing: bool) -> Prompt:
    """Return the instruction for the user's next step in placing points."""
    landmark = work.nextLandmark if work else "apex"
    count = len(work.points.labels) if work else 0
    if landmark and isPlacing:
        title, hint = {
            "apex": (
                _("1 of 3: click the apex"),
                _("The gland's lower tip. The sagittal view shows it best."),
            ),
            "base": (_("2 of 3: click the base"), _("The top of the gland, at the bladder neck.")),
            "posterior": (
                _("3 of 3: click the posterior edge"),
                _("In the midline at mid-gland, against the rectum."),
            ),
        }[landmark]
        return Prompt(title, hint, landmark)
    if landmark:
        title = _("A landmark is missing") if count else _("Or contour from a few points")
        return Prompt(
            title, _("Press Place points, then click the apex, the base and the posterior edge."), landmark
        )
    if work and isPlacing:
        return _getPlacingPrompt(work)
    if count:
        hint = _("Drag a point to move it. To remove one, hover over it and press Delete.")
        return Prompt(_("Points placed: {count}").format(count=count), hint)
    return Prompt(
        _("Check the outline"), _("Where it is off, press Place points and click on the gland's true edge.")
    )


def _getPlacingPrompt(work: SegmentationController) -> Prompt:
    if work.role is PointRole.OUTSIDE:
        return Prompt(_("Click what is not prostate"), _("In a patch that the outline should leave out."))
    if work.role is PointRole.INSIDE:
        return Prompt(_("Click what is prostate"), _("In a patch that the outline should take in."))
    if work.role is PointRole.ZONE:
        return Prompt(
            _("Click on the border between the zones"), _("In any slice, where the blue line is off.")
        )
    if work.case.isManual:
        hint = _("In any slice. No contour is shown until you mesh the points under Observer study.")
    else:
        hint = _("In any slice, where the outline is off. Right-click to stop.")
    return Prompt(_("Click on the gland's edge"), hint)


def formatAlerts(work: SegmentationController, result: Contour) -> str:
    """Return the warnings about distant, too few and rejected points."""
    alerts = []
    if result.guidance:
        if far := result.guidance.far_points:
            message = _("Far from the outline: point {names}. If that was a slip, undo it.")
            alerts.append(message.format(names=", ".join(far)))
        sparse = {"apex": _("Too few points near the apex."), "base": _("Too few points near the base.")}
        alerts += [sparse[region] for region in result.guidance.sparse_regions]
    if result.set_aside:
        isHeld = work.case.fit.kept or findEndPoints(work.points).any()
        message = (
            _("Set aside, as a kept slice, an end or their neighbours contradict them: {names}.")
            if isHeld
            else _("Set aside, as their neighbours contradict them: {names}.")
        )
        alerts.append(message.format(names=", ".join(result.set_aside)))
    return " ".join(alerts)
