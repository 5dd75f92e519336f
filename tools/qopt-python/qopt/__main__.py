"""`python -m qopt`."""

import sys

from qopt.cli.commands import main

sys.exit(main())
