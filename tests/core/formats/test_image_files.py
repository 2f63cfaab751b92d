"""Prompts from folder names and from the metadata of image programs."""

import io
import json

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from evenhand.core.errors import BadInput
from evenhand.core.formats.embedded_prompts import embedded_prompt
from evenhand.core.formats.patterns import Pattern, proposed_pattern

PROMPT = "a café owner,\nwarm light"
LINES = f"{PROMPT}\nNegative prompt: blurry\nSteps: 20, Sampler: Euler a, Seed: 1"


def graph(*positives):
    nodes = {"no": {"class_type": "CLIPTextEncode", "inputs": {"text": "blurry"}}}
    for i, text in enumerate(positives):
        nodes[f"t{i}"] = {"class_type": "CLIPTextEncode", "inputs": {"text": text}}
        nodes[f"s{i}"] = {"class_type": "KSampler", "inputs": {"positive": [f"t{i}", 0], "negative": ["no", 0]}}
    return json.dumps(nodes)


def read_back(kind, **options):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), kind, **options)
    return embedded_prompt(Image.open(file))


@pytest.mark.parametrize(
    ("chunk", "text", "prompt"),
    [
        ("parameters", LINES, PROMPT),
        ("parameters", json.dumps({"sui_image_params": {"negativeprompt": "blurry", "prompt": PROMPT}}), PROMPT),
        ("invokeai_metadata", json.dumps({"positive_prompt": PROMPT}), PROMPT),
        ("Comment", json.dumps({"prompt": PROMPT, "uc": "blurry"}), PROMPT),
        ("Description", f"{PROMPT} --ar 2:3 --v 6 Job ID: 12-ab", PROMPT),
        ("prompt", graph(PROMPT), PROMPT),
        ("prompt", graph(PROMPT, "a second picture"), None),
        ("parameters", "unknown\nSteps: 20, Seed: 1", None),
        ("parameters", '{"cut off": "in the mid', None),
        ("Description", "Holiday, 2019", None),
    ],
)
def test_a_png_gives_its_positive_prompt_or_nothing(chunk, text, prompt):
    (chunks := PngImagePlugin.PngInfo()).add_text(chunk, text)
    assert read_back("PNG", pnginfo=chunks) == prompt


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
@pytest.mark.parametrize("order", ["be", "le"])
def test_exif_is_read_in_either_byte_order(kind, order):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = b"UNICODE\0" + LINES.encode(f"utf-16-{order}")
    assert read_back(kind, exif=exif) == PROMPT


@pytest.mark.parametrize(
    ("pattern", "name", "fields"),
    [
        ("{run}/{prompt}/*", "v_2/head_chef/a/1.png", {"run": "v_2", "prompt": "head chef"}),
        ("{run}\\{prompt}\\{run}\\*", "v2/chef/plain/1.png", {"run": "v2, plain", "prompt": "chef"}),
        ("{prompt}_*", "head_chef_01.png", {"prompt": "head chef"}),
        ("**/{prompt}", "a/b/Dr. No.png", {"prompt": "Dr. No"}),
        ("{run}/{prompt}/*", "chef/1.png", None),
    ],
)
def test_a_pattern_reads_the_run_and_the_prompt(pattern, name, fields):
    assert Pattern(pattern).read(name) == fields


@pytest.mark.parametrize("pattern", ["*", "{model}/*", "{prompt}" + "*a" * 20])
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(BadInput, match="not a pattern"):
        Pattern(pattern)


def test_a_pattern_is_proposed_from_the_folders_that_vary():
    assert proposed_pattern([f"all/{run}/{job}/1.png" for run in "ab" for job in "xy"]) == "*/{run}/{prompt}/*"
    assert proposed_pattern(["x/1.png", "y/1.png"]) == "{prompt}/*"
    assert proposed_pattern(["1.png"]) is None
