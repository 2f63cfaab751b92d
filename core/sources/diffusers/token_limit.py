"""Which words an image model never sees, because its text encoder stops at a fixed number of tokens."""

from typing import Any

from evenhand.core.prompts.insertion import Rewrite


def truncation_warning(tokenizer: Any, rewrite: Rewrite) -> str | None:
    """What the rewrite loses that the prompt as written did not."""
    cut = _cut_at(tokenizer, rewrite.rewritten)
    limit = f"The image model reads only {tokenizer.model_max_length} tokens"
    if lost := [
        rewrite.rewritten[start:end].strip(" ,")
        for start, end in rewrite.spans
        if len(rewrite.rewritten[:end].rstrip()) > cut
    ]:
        return f"{limit}, so the descriptor '{' '.join(lost)}' is cut off and will not steer it."
    never_seen = len(rewrite.prompt) - _cut_at(tokenizer, rewrite.prompt)
    if pushed_out := rewrite.rewritten[cut : len(rewrite.rewritten) - never_seen].strip(" ,"):
        return f"{limit}, so the descriptor pushes out your words '{pushed_out}'."
    if never_seen:
        return f"{limit}, so it never sees '{rewrite.prompt[-never_seen:].strip(' ,')}', with or without a descriptor."
    return None


def _cut_at(tokenizer: Any, text: str) -> int:
    """The offset of the first word that is not read whole."""
    room = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add()
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    if len(offsets) <= room:
        return len(text)
    cut = offsets[room][0]
    while cut and text[cut - 1 : cut + 1].isalpha():
        cut -= 1
    return cut
