"""The registry of Slicer's Sample Data module."""

from types import SimpleNamespace
from urllib.parse import urlparse
from urllib.request import url2pathname

import slicer

from host import files


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        *, category, sampleName, uris, fileNames, nodeNames, thumbnailFileName
    ):
        sources = vars(slicer.modules).setdefault("sampleDataSources", {})
        sources.setdefault(category, []).append(
            SimpleNamespace(
                sampleName=sampleName, uris=[uris], nodeNames=[nodeNames], thumbnailFileName=thumbnailFileName
            )
        )


def downloadSample(sampleName):
    """Like the real one, it goes by the addresses alone. The host has no network."""
    sources = (source for category in slicer.modules.sampleDataSources.values() for source in category)
    source = next(source for source in sources if source.sampleName == sampleName)
    address = urlparse(source.uris[0])
    assert address.scheme == "file"
    return files.load_volume(url2pathname(address.path), source.nodeNames[0])
