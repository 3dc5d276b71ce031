import sys

from lit_adv.cli import main

if __name__ == "__main__":
    sys.exit(main())
