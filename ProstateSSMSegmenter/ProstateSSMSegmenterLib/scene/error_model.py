"""An error-coloured surface as a model node, with its own colours and legend."""

import slicer
from slicer.i18n import tr as _

from prostate_ssm.metrics.error_surface import ERROR_ARRAY, ErrorSurface
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.nodes import DERIVED, Node, addNode, getNodesByClass

_SCALE = "ProstateSSM.ErrorScale"
_COVERING = "ProstateSSM.HiddenForErrorColours"


def addErrorModel(name: str) -> Node:
    model = addNode("vtkMRMLModelNode", name)
    model.SetAttribute(DERIVED, "1")
    return model


def writeErrors(model: Node, errors: ErrorSurface) -> None:
    """Put the surface of `errors` into `model`, with its colour scale and legend."""
    model.SetAndObservePolyData(coordinates.surfaceFromEngine(model, errors.surface))
    model.CreateDefaultDisplayNodes()
    display, colours, logic = model.GetDisplayNode(), _getColourNode(errors), slicer.modules.colors.logic()
    # A saved scene is read in order, and a legend that comes before its colours is drawn without them.
    if display.GetColorNode() is not colours and (legend := logic.GetColorLegendDisplayNode(model)):
        slicer.mrmlScene.RemoveNode(legend)
    with slicer.util.NodeModify(display):
        display.SetAndObserveColorNodeID(colours.GetID())
        display.SetActiveScalarName(ERROR_ARRAY)
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(*errors.range_mm)
        display.SetScalarVisibility(True)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(3)
        # Shadows would pass for colours of the scale.
        display.SetAmbient(0.4)
        display.SetDiffuse(0.6)
    legend = logic.AddDefaultColorLegendDisplayNode(model)
    with slicer.util.NodeModify(legend):
        legend.RemoveAllViewNodeIDs()
        for view in _chooseLegendView():
            legend.AddViewNodeID(view.GetID())
        legend.SetTitleText(_("mm (+ outside)") if errors.signed else _("Error (mm)"))
        legend.SetLabelFormat("%+.1f" if errors.signed else "%.1f")
        legend.SetSize(0.1, 0.5)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontSize(7)
        legend.SetNumberOfLabels(5 if errors.signed else 6)
    model.SetDisplayVisibility(True)


def hideReferenceIn3D(reference: Node | None) -> None:
    """Hide `reference` in the 3D views, where it would cover the colours, and show any earlier one again."""
    for node in getNodesByClass("vtkMRMLSegmentationNode", "vtkMRMLModelNode"):
        display = node.GetDisplayNode()
        if display and node is reference and display.GetVisibility3D():
            display.SetAttribute(_COVERING, "1")
            display.SetVisibility3D(False)
        elif display and node is not reference and display.GetAttribute(_COVERING):
            display.RemoveAttribute(_COVERING)
            display.SetVisibility3D(True)


def _chooseLegendView() -> list[Node]:
    """Return a list of at most one view for the legend: a 3D view if the layout has one, and else a slice
    view.
    """
    views = [*getNodesByClass("vtkMRMLViewNode"), *getNodesByClass("vtkMRMLSliceNode")]
    return sorted(views, key=lambda view: not view.IsMappedInLayout())[:1]


def _getColourNode(errors: ErrorSurface) -> Node:
    """Return the scene's shared colour table for the scale of `errors`, and create it if needed."""
    kind = "signed" if errors.signed else "absolute"
    for node in getNodesByClass("vtkMRMLColorTableNode"):
        if node.GetAttribute(_SCALE) == kind:
            return node
    node = slicer.vtkMRMLColorTableNode()
    node.SetName(_("Signed error colours") if errors.signed else _("Error colours"))
    node.SetAttribute(_SCALE, kind)
    node.SetTypeToUser()
    # The Save dialog leaves out hidden nodes.
    node.SetHideFromEditors(False)
    node.SetNumberOfColors(len(errors.colours))
    for index, colour in enumerate(errors.colours.tolist()):
        node.SetColor(index, str(index), *colour, 1.0)
    return slicer.mrmlScene.AddNode(node)
