"""`/v1/template`: a template of the boxes that are printed on a form."""

import base64
import io

from PIL import Image

from capsserve.errors import UsageError
from capsserve.images.boxes import place
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError, unforeseen_errors
from capsserve.images.settings import Limits
from capsserve.model import find_writing
from capsserve.reading.printed_fields import as_regions, find_fields
from capsserve.reading.template import MAX_REGIONS

from ..errors import Refusal
from ..inference.decoding import decoding_memory
from ..inference.registry import Registry
from .asgi import Request, Response, json_response
from .v1 import read_contents

_SIDE = 2400  # A4 at 200 dpi fits.
_SEARCH_BYTES = 96 * 2**20


async def draft_template(request: Request, models: Registry) -> Response:
    request.call.accept()
    contents, limits = await read_contents(request), request.admission.limits
    if len(contents.uploads) != 1 or contents.uploads[0].problem or contents.options:
        raise UsageError("send the file of one blank form, and nothing else")
    [form] = contents.uploads
    try:
        memory = await request.offload.run(lambda: decoding_memory(form.content, limits), waits=True)
        drafting = request.offload.run(lambda: _draft(form.content, limits), memory + _SEARCH_BYTES)
        return await request.while_connected(drafting)
    except PictureError as error:
        raise Refusal(error.code, error.about(form.name).message) from None


def _draft(content: bytes, limits: Limits) -> Response:
    """Its reference is a JPEG, which a browser can show where it cannot show a PDF, a TIFF or a HEIC."""
    with unforeseen_errors():
        page = Image.fromarray((picture := Decoded(content, limits)).view(_SIDE))
        page.thumbnail((_SIDE, _SIDE))
        fields = [field for field in find_fields(Decoded(page, limits), find_writing) if field.is_wanted]
    if len(fields) > MAX_REGIONS:
        raise UsageError(f"the form has {len(fields):,} boxes, and a template holds {MAX_REGIONS:,}: cover some")
    fields = [field._replace(box=place(field.box, page.size, picture.region)) for field in fields]
    page.save(reference := io.BytesIO(), "JPEG", quality=85)
    return json_response(
        {
            "page_size": picture.region[2:],
            "regions": [region.to_json() for region in as_regions(fields)],
            "reference": f"data:image/jpeg;base64,{base64.b64encode(reference.getvalue()).decode()}",
        }
    )
