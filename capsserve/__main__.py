"""`python -m capsserve`, which is also how `torchrun -m capsserve` starts training."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
