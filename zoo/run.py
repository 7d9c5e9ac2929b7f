"""``python -m zoo.run`` is ``zoo run``."""

import sys

from zoo.cli.app import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
