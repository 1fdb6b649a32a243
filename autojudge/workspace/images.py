"""Decode a picture, make it small and strip its metadata, before a model is given it."""

import io
import warnings
from typing import BinaryIO

from PIL import Image, ImageOps

from autojudge.workspace.documents import Refused

LONGEST_SIDE = 1200
MOST_PIXELS = 30_000_000
MOST_FILE_BYTES = 64 * 2**20
MOST_PNG_BYTES = 2**19
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")  # For some others, Pillow starts a program.


def as_picture(file: BinaryIO, size: int) -> tuple[bytes, str]:
    """Return the picture's data and its media type, or raise Refused."""
    too_large = Refused(f"it is over the limit of {MOST_PIXELS:,} pixels or {MOST_FILE_BYTES // 2**20} MB")
    if size > MOST_FILE_BYTES:
        raise too_large
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as original:
            if original.width * original.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            original.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            small = ImageOps.exif_transpose(original).convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # On a damaged file, a decoder can raise anything.
        raise Refused("it is damaged, or not an image") from None
    # A transparent plot is black ink, which would be lost on black.
    picture = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB")
    picture.save(sharp := io.BytesIO(), "PNG")
    if sharp.tell() <= MOST_PNG_BYTES:
        return sharp.getvalue(), "image/png"
    picture.save(light := io.BytesIO(), "JPEG", quality=85)
    return light.getvalue(), "image/jpeg"
