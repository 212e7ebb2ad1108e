"""`python -m ohai`."""

import sys

from ohai.cli.app import main

sys.exit(main())
