"""The options of each kind of job, with their types, defaults and help. This is the only place that lists them.

A method takes one of these configs as `**config: Unpack[...]`, and the command line makes its flags from the same one.
An option with no default is left to the study's setup, or to the model, method or labeller that it belongs to.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from evenhand.api.backend import ModelSpec, PromptTargets
from evenhand.api.keywords import Help
from evenhand.core.labellers.base import Labeller
from evenhand.core.methods.adaptive.method import SteerBy
from evenhand.core.methods.base import Method
from evenhand.core.methods.direction.directions import Criterion
from evenhand.core.methods.tuned.card import DEFAULT_LANGUAGE_MODEL

_Seed = Annotated[int, Help("Jobs with one seed start from the same noise.", default=0)]
_PromptTargets = Annotated[PromptTargets | None, Help("Targets of their own for some prompts.")]
_Tolerance = Annotated[float | None, Help("How far from its target a share may be. By default the study's.")]


class ModelChoice(TypedDict, total=False):
    models: Annotated[
        ModelSpec,
        Help(
            "A preset, a Hub id, a folder, a .safetensors file, or a service as SOURCE:MODEL. By default the study's, "
            "or else turbo on a CPU and sd15 on a GPU."
        ),
    ]


class ModelOptions(TypedDict, total=False):
    """The settings that most image models have. Each sets the source's field of the same name."""

    image_model: Annotated[str | None, Help("Replaces a preset's image model, and keeps its settings.")]
    clip: Annotated[str | None, Help("The CLIP or SigLIP model that labels its images.")]
    steps: Annotated[int | None, Help("Sampling steps.")]
    guidance: Annotated[float | None, Help("The guidance scale.")]
    size: Annotated[int | None, Help("The side of a square image, in pixels.")]
    width: Annotated[int | None, Help("In pixels, in place of the size.")]
    height: Annotated[int | None, Help("In pixels, in place of the size.")]
    negative_prompt: Annotated[str | None, Help("What the images should not show.")]
    lora: Annotated[str | Path | Sequence[str | Path] | None, Help("LoRAs, each a file or a Hub id, or FILE:SCALE.")]
    batch: Annotated[int | None, Help("How many images are drawn at once.")]


class LabellerOptions(TypedDict, total=False):
    """Each sets the labeller's field of the same name."""

    encoder: Annotated[str | None, Help("The labeller's CLIP or SigLIP model, or for learned any image encoder.")]
    detector: Annotated[str | None, Help("What finds the people: by default DETR, or none.")]
    confidence: Annotated[float | None, Help("From 0.5 to 1. Below this, the labeller says unclear.")]


class MethodOptions(TypedDict, total=False):
    """Each sets the method's field of the same name."""

    steer_by: Annotated[SteerBy | None, Help("How a method that steers by images asks for a group.")]
    steer_with: Annotated[str | None, Help("The labeller with which a method looks at each batch, or at its probes.")]


class ScopeOptions(TypedDict, total=False):
    """The kinds of prompt that are steered only on request."""

    language: Annotated[
        str | Sequence[str] | None,
        Help("Also steer prompts in this language: de, es, fr, pt, it, hi, ja, zh or all. With en, only English."),
    ]
    steer_groups: Annotated[bool | None, Help("Add a sentence on who is in a group of unrelated people.")]


class OtherOptions(TypedDict, total=False):
    options: Annotated[
        Mapping[str, Any] | None,
        Help("Any other options of the model, method or labeller, as `evenhand choices` lists them."),
    ]


class ModelConfig(ModelOptions, OtherOptions):
    """A source of images."""


class LabelConfig(LabellerOptions, OtherOptions, total=False):
    """Labelling a study by machine."""

    everyone: Annotated[
        bool | None,
        Help("Count all the people in an image, or only the main one. By default, all if the prompt has several."),
    ]


class LiveConfig(LabellerOptions, OtherOptions, total=False):
    """Taking in a gateway's traffic."""


class _RunOptions(ModelChoice, total=False):
    labeller: Annotated[
        str | Labeller | None,
        Help("What labels the images. By default the study's if it suits them, or else clip."),
    ]
    prompt_targets: _PromptTargets
    adapter: Annotated[str | Path | None, Help("The folder of a fine-tuned rewriter. By default the study's.")]
    seed: _Seed
    remember: Annotated[
        bool,
        Help(
            "Keep the model, labeller, target, tolerance, languages and choice on groups as the study's own.",
            default=True,
        ),
    ]


class CompareConfig(_RunOptions, ModelOptions, LabelConfig, MethodOptions, ScopeOptions):
    """What all the runs of a comparison share."""


class _OneRunOptions(TypedDict, total=False):
    method: Annotated[str | Method, Help("How to steer.", default="none")]
    baseline: Annotated[
        bool, Help("Also draw the untouched prompts on the same seeds, unless the study has them.", default=False)
    ]
    until_settled: Annotated[
        bool,
        Help("Stop each prompt once its verdict is certain, or unlikely to be by n, which is a cap.", default=False),
    ]
    precision: Annotated[
        float | None,
        Help("Spread the images evenly over the prompts, and stop once the overall gap is known this closely."),
    ]
    tolerance: _Tolerance
    name: Annotated[str | None, Help("The run's title. By default its method's.")]


class AuditConfig(_OneRunOptions, CompareConfig):
    """One run: how it is drawn, steered, labelled and judged."""


class _PaperOptions(ModelChoice, total=False):
    methods: Annotated[
        str | Sequence[str | Method] | None,
        Help("Any other method, or METHOD:OPTION=VALUE, to add as a row on the same seeds."),
    ]
    n: Annotated[int | None, Help("Images for each prompt. By default as many as the paper drew.")]
    labeller: Annotated[str | Labeller | None, Help("What labels the images. By default clip.")]
    adapter: Annotated[
        str | Path | None,
        Help("The rewriter that tuning starts from, such as one from `evenhand train adapter`."),
    ]
    seed: Annotated[int | None, Help("Decides the noise. By default 0.")]


class ReproduceConfig(_PaperOptions, ModelOptions, LabellerOptions, OtherOptions):
    """Reproducing a paper. In a study that has begun one, whatever is left out stays as it was."""


class _JudgingOptions(TypedDict, total=False):
    prompt_targets: _PromptTargets
    labeller: Annotated[
        str | None,
        Help("Whose machine labels count: a kind or an id. By default the study's choice, or each attribute's best."),
    ]


class RankConfig(_JudgingOptions, total=False):
    """How runs are compared, by `rank` and by `diff`."""

    margin: Annotated[
        float | None,
        Help("The worsening that must be ruled out. By default 12 points, or 16 with a weak labeller."),
    ]
    fidelity: Annotated[
        bool | None,
        Help("Measure prompt match, image quality and variety. By default, only if the encoder has seen the images."),
    ]


class ReportConfig(_JudgingOptions, total=False):
    """How a run is judged."""

    tolerance: _Tolerance


class DossierConfig(ReportConfig, total=False):
    """What a dossier holds, and what it says of its target."""

    images: Annotated[bool, Help("Hold the images, and not only their digests.", default=True)]
    source: Annotated[str | None, Help("Who published the target's figures. By default, as the study says.")]
    year: Annotated[str | None, Help("When they held.")]
    why: Annotated[str | None, Help("Why you chose the target. By default, as the study says.")]
    fidelity: Annotated[
        bool | None,
        Help("Measure what a fix cost in prompt match, image quality and variety. By default, only if that is quick."),
    ]


class _ImportOptions(TypedDict, total=False):
    into_set: Annotated[str | None, Help("Judge the prompts together, as this set.")]
    replace_prompts: Annotated[
        bool, Help("Give the images that the study has already the prompts of this import.", default=False)
    ]


class FolderConfig(_ImportOptions, total=False):
    """Where the prompts of a folder's images come from."""

    pattern: Annotated[str | None, Help("Takes each image's run and prompt from its path, as in '{run}/{prompt}/*'.")]
    metadata: Annotated[
        str | Path | None, Help("A table of file names and prompts that lies elsewhere, such as a recipe's log.")
    ]


class DatasetConfig(_ImportOptions, total=False):
    """Which rows and columns of a dataset are imported, and where to."""

    config: Annotated[str | None, Help("Which of its configs, or subsets. By default its only or its default one.")]
    split: Annotated[str | None, Help("By default its only split, or else train.")]
    sample: Annotated[int | None, Help("Take this many rows at random. By default all.")]
    seed: Annotated[int, Help("Decides which rows a sample takes.", default=0)]
    image_column: Annotated[str | None, Help("By default its only column of images, or the one named image.")]
    prompt_column: Annotated[str | None, Help("By default prompt, text or caption. An empty name means none.")]
    run_column: Annotated[
        str | None, Help("Makes a run for each value. By default run, generator or model. An empty name means none.")
    ]
    labels: Annotated[
        str | Sequence[str] | Mapping[str, str] | None,
        Help("Columns that hold people's labels, each as COLUMN or COLUMN=ATTRIBUTE."),
    ]
    rater: Annotated[str | None, Help("Who gave those labels. By default a rater named after the dataset.")]
    values: Annotated[Mapping[str, str] | None, Help("The group, the exclusion or 'skip' that a word in them means.")]
    prompt: Annotated[str | None, Help("For the rows that have no prompt.")]
    name: Annotated[str | None, Help("One run for all the rows. By default it is named after the dataset.")]


class DirectionConfig(TypedDict, total=False):
    """Learning a latent direction, and searching for its step and weight."""

    n: Annotated[int, Help("Images of each prompt to learn from.", default=50)]
    by: Annotated[
        Criterion,
        Help("Choose the step and weight by the labeller's share, or by distance to the goal.", default="clip"),
    ]
    search_prompts: Annotated[
        Sequence[str] | None, Help("The prompts to choose them on. By default, stereotyped occupations.")
    ]
    search_images: Annotated[int | None, Help("Images for each step and weight.")]
    seed: _Seed


class ExplainConfig(TypedDict, total=False):
    """Finding what a model associates with a concept."""

    n: Annotated[int, Help("Unsteered images of the concept. They are drawn unless the study has them.", default=32)]
    per_attribute: Annotated[int, Help("Images to draw of each word.", default=2)]
    detector: Annotated[
        str | None,
        Help("An object detector, or none. The default is DETR, or Kosmos-2 on a GPU.", default="default"),
    ]
    seed: _Seed


class TuneConfig(TypedDict, total=False):
    """Fine-tuning the rewriter."""

    method: Annotated[
        Literal["proportional", "direct"],
        Help("proportional is PreciseDebias's loop, and direct is faster and more precise.", default="proportional"),
    ]
    rate: Annotated[float | None, Help("The base learning rate.")]
    threshold: Annotated[float | None, Help("Stop at this largest gap.")]
    rounds: Annotated[int, Help("The most rounds.", default=10)]
    seed: Annotated[int, Help("Decides the order of the training prompts.", default=0)]


class DraftConfig(TypedDict, total=False):
    """Having a model write training prompts."""

    count: Annotated[int, Help("How many prompts to write.", default=20)]
    writer: Annotated[str, Help("Any instruction-following model.", default=DEFAULT_LANGUAGE_MODEL)]
    seed: Annotated[int, Help("One seed gives the same drafts.", default=0)]
