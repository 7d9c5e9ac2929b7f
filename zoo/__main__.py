"""``python -m zoo`` is ``zoo``."""

from zoo.cli.app import main

if __name__ == "__main__":
    main()
