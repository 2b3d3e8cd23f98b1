"""Place mode, and the mouse mode that the user had before it."""

import slicer

from ProstateSSMSegmenterLib.scene.nodes import Node, getActiveList, getNodesByClass, setActiveList


def getInteractionNode() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()


class PlaceMode:
    """Sends each click in a slice view to one point list, from its creation until `end`."""

    def __init__(self, points: Node) -> None:
        mouse = getInteractionNode()
        self._listId = points.GetID()
        self._before = mouse.GetCurrentInteractionMode(), mouse.GetPlaceModePersistence(), getActiveList()
        self._display = points.GetDisplayNode()
        self.restrictToSliceViews()
        setActiveList(points.GetClassName(), points.GetID())
        mouse.SetPlaceModePersistence(1)
        mouse.SetCurrentInteractionMode(mouse.Place)

    @property
    def isOn(self) -> bool:
        """False once the user has left it through Slicer, as with a right click."""
        mouse = getInteractionNode()
        return mouse.GetCurrentInteractionMode() == mouse.Place and getActiveList()[1] == self._listId

    def restrictToSliceViews(self) -> None:
        """Show the points only in slice views, so that a drag in a 3D view rotates it and places nothing."""
        for view in getNodesByClass("vtkMRMLSliceNode"):
            self._display.AddViewNodeID(view.GetID())

    def removePreviewPoint(self) -> None:
        """Remove the point under the cursor.

        Call it before editing the list, since the views keep that point's index.
        """
        if self.isOn:
            mouse = getInteractionNode()
            mouse.SetCurrentInteractionMode(mouse.ViewTransform)
            mouse.SetCurrentInteractionMode(mouse.Place)

    def end(self) -> None:
        """Restore the previous mouse mode and active list, unless the user has since chosen another list."""
        self._display.RemoveAllViewNodeIDs()
        mouse = getInteractionNode()
        mode, persistence, previousList = self._before
        current, currentId = mouse.GetCurrentInteractionMode(), getActiveList()[1]
        choseAnotherList = current == mouse.Place and currentId not in (self._listId, None)
        if not choseAnotherList:
            if current in (mouse.Place, mouse.ViewTransform):
                # Leaving place mode is what removes the point that hovers under the cursor.
                mouse.SetCurrentInteractionMode(mouse.ViewTransform)
                setActiveList(*previousList)
                if mode != mouse.Place or previousList[1] != self._listId:
                    mouse.SetCurrentInteractionMode(mode)
            else:
                setActiveList(*previousList)
        mouse.SetPlaceModePersistence(persistence)
