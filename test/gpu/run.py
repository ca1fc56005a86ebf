#!/usr/bin/env python3
"""The bundle's one script. make_bundle.py puts it at the bundle's top."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "test"))

from gpu.node import main

sys.exit(main())
