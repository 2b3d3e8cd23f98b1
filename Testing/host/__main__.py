"""Open the host for a person to try: python Testing/host [SCAN...]"""

import sys
from pathlib import Path


def main():
    # Python put this folder first on the path, where its files would hide other modules.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from PySide6.QtWidgets import QApplication

    import host
    from host import files

    host.open_window(on_screen=True)
    for path in sys.argv[1:]:
        files.load_volume(path)
    return QApplication.exec()


sys.exit(main())
