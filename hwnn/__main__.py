"""`python -m hwnn`."""

import sys

from hwnn.cli.main import main

sys.exit(main())
