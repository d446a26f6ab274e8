"""PDFs written object by object, as scanners and editors write them, and the processes that draw them."""

import io
import zlib
from contextlib import suppress

import psutil
from PIL import Image

from tests.support import encode

_FIRST_FREE = 4  # After the catalogue, the list of pages and the font.


class Pdf:
    def __init__(self):
        self._objects, self._pages = [], []

    def add(self, entries, data=None):
        """A reference to the new object."""
        if data is None:
            self._objects.append(f"<<{entries}>>".encode())
        else:
            self._objects.append(f"<<{entries}/Length {len(data)}>>\nstream\n".encode() + data + b"\nendstream")
        return f"{len(self._objects) + _FIRST_FREE - 1} 0 R"

    def picture(self, size, data=None, entries="/Filter/FlateDecode", kind="/ColorSpace/DeviceGray/BitsPerComponent 8"):
        data = zlib.compress(b"\xf0" * size[0] * size[1]) if data is None else data
        return self.add(f"/Type/XObject/Subtype/Image/Width {size[0]}/Height {size[1]}{kind}{entries}", data)

    def stencil(self, size, data=None, entries="/Filter/FlateDecode"):
        data = zlib.compress(Image.new("1", size, 1).tobytes()) if data is None else data
        return self.picture(size, data, entries, "/ImageMask true")

    def form(self, drawing, entries="", **objects):
        return self.add(f"/Subtype/Form/BBox[0 0 9999 9999]{entries}{_resources(objects)}", drawing.encode())

    def page(self, size, drawing, entries="", **objects):
        contents = self.add("", drawing.encode())
        box = f"/MediaBox[0 0 {size[0]} {size[1]}]"
        self._pages.append(self.add(f"/Type/Page/Parent 2 0 R{box}/Contents {contents}{_resources(objects)}{entries}"))
        return self

    def content(self):
        fixed = [
            b"<</Type/Catalog/Pages 2 0 R>>",
            f"<</Type/Pages/Count {len(self._pages)}/Kids[{' '.join(self._pages)}]>>".encode(),
            b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        ]
        file, table = bytearray(b"%PDF-1.7\n"), [b"0000000000 65535 f \n"]
        for number, body in enumerate(fixed + self._objects, 1):
            table.append(b"%010d 00000 n \n" % len(file))
            file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
        ending = b"xref\n0 %d\n%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
        return bytes(file) + ending % (len(table), b"".join(table), len(table), len(file))


def _resources(objects):
    listed = "".join(f"/{name} {reference}" for name, reference in objects.items())
    return f"/Resources<</Font<</F 3 0 R>>/XObject<<{listed}>>>>"


def placed(name, width, height, x=0, y=0):
    return f"q {width} 0 0 {height} {x} {y} cm /{name} Do Q "


def fax(image):
    """The bare Group 4 data of a picture."""
    tiff = encode(image.convert("1"), "TIFF", compression="group4", strip_size=2**30)
    tags = Image.open(io.BytesIO(tiff)).tag_v2
    return tiff[tags[273][0] :][: tags[279][0]]


def endless_drawing():
    """Quick to parse and small in memory, but each of its thousands of veils covers 36 megapixels."""
    pdf = Pdf()
    state = "/Resources<</ExtGState<</G<</ca 0.5/BM/Hue>>>>>>"
    return pdf.page((2160, 2160), "/G gs " + "0 0 2160 2160 re f " * 5000, state).content()


def nested_drawing():
    """A billion strokes, whose parsing alone would fill any memory."""
    pdf = Pdf()
    form = pdf.form("0 0 m 9 9 l S " * 1000)
    for _ in range(2):
        form = pdf.form("/S Do " * 1000, S=form)
    return pdf.page((100, 100), "/S Do", S=form).content()


def drawing_processes(parent=None):
    return [
        each for each in psutil.Process(parent).children(recursive=True) if "pdf_child" in " ".join(command_of(each))
    ]


def command_of(process):
    """Empty once it has ended."""
    with suppress(psutil.Error):
        return process.cmdline()
    return []
