"""The whole page."""

import gradio as gr

from evenhand.ui.header import Header
from evenhand.ui.page import Page
from evenhand.ui.site import Site
from evenhand.ui.tabs import compare, directions, fine_tune, generate, label, prompts, results, targets, understand

_HOUR = 3600


def build(site: Site) -> gr.Blocks:
    with gr.Blocks(title="Evenhand", analytics_enabled=False, delete_cache=(_HOUR, 2 * _HOUR)) as blocks:
        page = Page(site)
        Header(page, blocks)
        with page.tabs.render():
            with page.tab("targets", "Targets"):
                targets.build(page)
            with page.tab("prompts", "Prompts"):
                rewriting = prompts.build(page)
            with page.tab("generate", "Generate"):
                method = generate.build(page)
            with page.tab("label", "Label"):
                labelling = label.build(page)
            with page.tab("results", "Results"):
                results.build(page, labelling)
            with page.tab("fine-tune", "Fine-tune"):
                fine_tune.build(page, [rewriting, method])
            with page.tab("directions", "Directions"):
                directions.build(page)
            with page.tab("understand", "Understand"):
                understand.build(page)
            with page.tab("compare", "Compare"):
                compare.build(page)
        rewriting.input(None, rewriting, method, js="(chosen) => chosen")
        page.finish()
    return blocks
