"""What every source of images must do."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from evenhand.api import BadInput, options_of
from evenhand.core.methods.direction.pushing import PushNoise, pushing
from evenhand.core.plan import Push, plain_specs
from evenhand.core.sources.base import SOURCES, AnySource, choose_source
from tests import tiny
from tests.stand_ins import SERVICES, standing_in
from tests.studies import DOCTOR, NURSE

SPECS = plain_specs(DOCTOR, 0, 3) + plain_specs(NURSE, 0, 2)


PIPELINES = {"sdxl": tiny.sdxl, "sd3": tiny.sd3, "flux": tiny.flux, "sana": tiny.sana}


def _marked(kind):
    """Any source but these may load a model."""
    return kind if kind in (*SERVICES, "avatars") else pytest.param(kind, marks=pytest.mark.slow)


@pytest.fixture(scope="module", params=[_marked(kind) for kind in (*SOURCES, *PIPELINES)])
def source(request, tmp_path_factory):
    """A service is played by a stand-in. Any other kind of source needs a preset that runs with no download."""
    kind, folder = request.param, tmp_path_factory.mktemp("source")
    if kind in PIPELINES:
        yield choose_source(PIPELINES[kind](folder), steps=2, size=64).resolved()
    elif kind in SERVICES:
        with standing_in() as server:
            yield server.source(kind, folder)
    else:
        yield next(preset for preset in SOURCES[kind].presets().values() if preset.is_practice)


def pixels(drawn):
    return np.stack([np.asarray(each.image, int) for each in drawn])


def test_it_draws_one_rgb_image_for_each_spec(source):
    source.load()
    drawn = source.draw(SPECS)
    assert [each.image.mode for each in drawn] == ["RGB"] * len(SPECS)
    assert len({each.image.tobytes() for each in drawn[:3]}) == 3


def test_a_seed_gives_one_image_in_any_batch(source):
    if "seeds" not in source.offers:
        pytest.skip("It takes no seeds.")
    alone = [source.draw([spec])[0] for spec in SPECS]
    assert np.abs(pixels(alone) - pixels(source.draw(SPECS))).max() <= 2


def test_it_steers_latents_or_says_that_it_cannot(source):
    if "latents" not in source.offers:
        with pytest.raises(BadInput, match="no access to its latents"):
            source.latent_space()
        return
    shape, pushed = source.latent_space().latent_shape, pushing(Push(direction="any", weight=1))
    drawn = source.draw_with_latents(plain_specs(DOCTOR, 0, 1, pushed), [PushNoise({"any": np.ones(shape)})], [1])
    assert drawn[0].latents[1].shape == shape
    assert np.abs(pixels(drawn) - pixels(source.draw(SPECS[:1]))).max() > 2
    assert len(source.embed_prompts([DOCTOR, NURSE])) == 2


def test_it_is_stored_read_back_and_chosen_by_name(source):
    stored = TypeAdapter(AnySource)
    assert stored.validate_json(stored.dump_json(source)) == source
    assert choose_source(source.name).image_model == source.image_model
    assert choose_source(f"{source.source}:{source.image_model}").source == source.source
    assert source.title and all(option.title for option in options_of(source))
    assert source.with_options(batch=1).identity == source.identity
