from evenhand.render.labels_csv import write_csv
from evenhand.render.pages import write_html, write_ranking, write_stereotypes

__all__ = ["write_csv", "write_html", "write_ranking", "write_stereotypes"]
