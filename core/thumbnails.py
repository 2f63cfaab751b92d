"""Small copies of images."""

import io

from PIL import Image, ImageOps

THUMBNAIL_SIDE = 224


def jpeg(image: Image.Image, side: int) -> bytes:
    """The image as a JPEG file with no metadata, shrunk until neither side is longer than `side`."""
    small = ImageOps.contain(image, (side, side)) if max(image.size) > side else image
    # Pillow would copy these two from the original, where generators keep their prompts.
    small.save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0, comment=b"", xmp=b"")
    return content.getvalue()
