"""What `bentoml build` packs and a Bento serves. The rest of the recipe is in pyproject.toml."""

from pathlib import Path

from bentoml.images import Image

import capsserve

# A Bento runs from a copy of the source tree, with nothing installed, and there service/ lies beside capsserve/.
capsserve.__path__.append(str(Path(__file__).parents[1]))

from capsserve.service.bento import CapsServe  # noqa: E402

# The container installs its requirements, pinned by this file, before it has the rest of the source tree.
CapsServe.image = Image().build_include("constraints.txt")
