import sys

from prostate_ssm.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
