"""What build/bin/spdata starts."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    # These are read on import. spdata has its own worker processes, and does not
    # miss PyTorch.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Unwinding removes the half-written store, and stops the workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path.insert(0, str(Path(__file__).parent))
    from spdata.main import main

    sys.exit(main(sys.argv[1:]))
