import sys

from ner_da.cli import main

if __name__ == "__main__":
    sys.exit(main())
