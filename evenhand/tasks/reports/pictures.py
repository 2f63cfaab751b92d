from evenhand.render.image_grid import by_group, side_by_side
from evenhand.render.pictures import in_context, pictures, source_of, with_boxes

__all__ = ["by_group", "in_context", "pictures", "side_by_side", "source_of", "with_boxes"]
