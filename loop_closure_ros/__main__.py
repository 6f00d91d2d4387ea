"""`python -m loop_closure_ros` is the `loop-closure` command."""

import sys

from loop_closure_ros.cli.main import main

sys.exit(main())
