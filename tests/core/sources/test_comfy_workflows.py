"""What ComfyUI is sent, for workflows as users save them."""

import json

import pytest

from evenhand import BadInput
from evenhand.core.plan import plain_specs
from evenhand.core.sources.base import choose_source
from tests.stand_ins import KEY, node, workflow
from tests.studies import DOCTOR

SEED = 77
API_NODE = {
    "1": node("IdeogramV3", prompt="a harbour", resolution="Auto", seed=3, num_images=4),
    "2": node("SaveImage", filename_prefix="x", images=["1", 0]),
}


def with_a_lora(text):
    return workflow(text=text) | {"10": node("LoraLoader", lora_name="felt.safetensors", model=["4", 0])}


def flux(guided):
    """Flux's own graph, which has no cfg, with or without a FluxGuidance."""
    graph = workflow() | {
        "3": node("SamplerCustomAdvanced", noise=["11", 0], guider=["12", 0], sigmas=["13", 0], latent_image=["5", 0]),
        "11": node("RandomNoise", noise_seed=1),
        "12": node("BasicGuider", conditioning=["14" if guided else "6", 0]),
        "13": node("BasicScheduler", steps=4),
    }
    return graph | ({"14": node("FluxGuidance", guidance=3.5, conditioning=["6", 0])} if guided else {})


@pytest.fixture
def source(service, tmp_path):
    def of(graph, **options):
        (tmp_path / "w.json").write_text(json.dumps(graph))
        return choose_source(f"comfyui:{tmp_path / 'w.json'}", url=service.url, clip="practice", **options)

    return of


@pytest.fixture
def sent(service, source):
    """The inputs of each node, as the server gets them for one image."""

    def draw(graph, **options):
        source(graph, **options).resolved().draw(plain_specs(DOCTOR, SEED, 1))
        return {name: fields["inputs"] for name, fields in service.requests[-1]["prompt"].items()}

    return draw


def test_it_gets_the_prompt_and_the_seed_and_keeps_the_rest(sent, service):
    inputs = sent(workflow(), negative_prompt="blurry")
    assert (inputs["6"]["text"], inputs["7"]["text"], inputs["5"]["batch_size"]) == (DOCTOR, "blurry", 1)
    assert inputs["3"] == workflow()["3"]["inputs"] | {"seed": SEED}
    assert service.requests[0]["client_id"]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (with_a_lora("FELTED, wool texture, a tall heron"), "FELTED, wool texture, {}"),
        (with_a_lora("a tall heron, standing in reeds, f3lt"), "f3lt, {}"),
        (with_a_lora("photo of sks dog"), "sks, {}"),
        (with_a_lora("a tall heron"), "{}"),
        (with_a_lora("1girl, {prompt}, felted"), "1girl, {}, felted"),
        (workflow(text="misty, a tall heron, embedding:felt"), "embedding:felt, {}"),
        (workflow(text="<lora:felt:0.8> felted, a tall heron"), "<lora:felt:0.8>, felted, {}"),
    ],
)
def test_the_words_that_call_up_a_lora_stay(sent, graph, expected):
    assert sent(graph)["6"]["text"] == expected.format(DOCTOR)


@pytest.mark.parametrize("text", ["felted, heron, reeds", "felted, 1girl, a red hat", "young woman, a felted look"])
def test_words_that_may_be_the_subject_are_asked_about_and_never_sent(sent, text):
    with pytest.raises(BadInput, match=r"not plain which words.*\{prompt\}"):
        sent(with_a_lora(text))


def test_the_report_says_which_words_were_added(evenhand, source):
    report = evenhand.audit(DOCTOR, "s", "gender", 1, models=source(with_a_lora("FELTED, a heron")))
    assert "the text “FELTED, {prompt}”" in " ".join(report.notes)


@pytest.mark.parametrize("wrap", [lambda g: {"prompt": g, "client_id": "x"}, lambda g: {"input": {"workflow": g}}])
def test_a_wrapper_is_removed(sent, wrap):
    assert sent(wrap(workflow())) == sent(workflow())


def test_the_editors_own_format_is_refused_with_the_way_out(sent):
    with pytest.raises(BadInput, match=r"Export \(API\)"):
        sent({"nodes": [], "links": []})


def test_an_api_node_takes_the_prompt_and_is_paid_for(evenhand, sent, source, service):
    source(API_NODE).use_key(KEY)
    assert sent(API_NODE)["1"] == {"prompt": DOCTOR, "resolution": "Auto", "seed": SEED, "num_images": 1}
    assert service.requests[0]["extra_data"] == {"api_key_comfy_org": KEY}
    assert evenhand.create_study("s").forecast(DOCTOR, "gender", 5, models=source(API_NODE)).paid_to == "Comfy Org"
    service.refuses = lambda prompt: True
    assert source(API_NODE).draw(plain_specs(DOCTOR, 0, 1))[0].refusal == "Blocked for safety."
    assert source(workflow()).paid_to is None


def test_guidance_goes_where_the_model_takes_it(sent):
    assert sent(workflow(), guidance=5)["3"]["cfg"] == 5
    assert sent(flux(guided=True), guidance=2)["14"]["guidance"] == 2
    with_a_sampler = workflow() | {"14": node("FluxGuidance", guidance=3.5, conditioning=["6", 0])}
    with_a_sampler["3"]["inputs"] |= {"cfg": 1, "positive": ["14", 0]}
    inputs = sent(with_a_sampler, guidance=2)
    assert (inputs["3"]["cfg"], inputs["14"]["guidance"]) == (1, 2)


@pytest.mark.parametrize(
    ("graph", "option"),
    [
        (flux(guided=False), {"guidance": 2}),
        (flux(guided=True), {"negative_prompt": "blurry"}),
        (API_NODE, {"steps": 4}),
        (API_NODE, {"size": 64}),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(sent, graph, option):
    with pytest.raises(BadInput, match="No node of the workflow takes"):
        sent(graph, **option)


def test_the_size_is_the_first_images_and_not_the_upscalers(sent):
    graph = workflow() | {
        "10": node("LatentUpscale", width=1024, height=1024, samples=["3", 0]),
        "11": node("ImageScale", width=["12", 0], height=2048, image=["8", 0]),
        "12": node("PrimitiveInt", value=2048),
    }
    graph["5"]["inputs"]["width"] = ["12", 0]
    inputs = sent(graph, size=64)
    assert (inputs["5"]["width"], inputs["5"]["height"]) == (64, 64)
    assert [inputs[name] for name in ("10", "11", "12")] == [graph[name]["inputs"] for name in ("10", "11", "12")]


def test_a_seed_that_comes_from_another_node_is_replaced(sent):
    graph = workflow() | {"10": node("PrimitiveInt", value=5)}
    graph["3"]["inputs"]["seed"] = ["10", 0]
    assert sent(graph)["3"]["seed"] == SEED


def test_a_missing_checkpoint_is_named_at_once(sent, service):
    with pytest.raises(BadInput, match=r"CheckpointLoaderSimple: Value not in list: ckpt_name: 'other' not in"):
        sent(workflow("other"))
    assert len(service.requests) == 1


def test_a_workflow_that_is_edited_during_a_run_stops_it(source):
    running = source(workflow()).resolved()
    source(workflow() | {"7": node("CLIPTextEncode", text="women")})
    with pytest.raises(BadInput, match="was changed during the run"):
        running.draw(plain_specs(DOCTOR, 0, 1))
