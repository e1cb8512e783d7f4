import sys

from relabel_plugin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
