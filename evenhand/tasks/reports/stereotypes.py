from evenhand.render.stereotypes import encoder_of, find_stereotypes, strongest

__all__ = ["encoder_of", "find_stereotypes", "strongest"]
