"""The script that `hawkeye export` runs. Like the oracle's, it leaves no trace on sys.path."""

import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(sys.path[0]))
    from export.survey.main import main

    del sys.path[0]
    main()
