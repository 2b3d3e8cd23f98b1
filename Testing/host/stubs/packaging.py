"""slicer.packaging, new in Slicer 5.12. The host asks as Slicer does, but never installs."""

import slicer


def pip_ensure(requirements, *, requester=None):
    if not slicer.util.confirmOkCancelDisplay(f"{requester} needs {', '.join(requirements)}. Install?"):
        raise RuntimeError("User declined package installation")
    raise RuntimeError("The test host installs nothing")
