"""Parquet datasets, in the layouts that the Hub has."""

import json
import os
from collections import Counter
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from evenhand.api import BadInput, NeedsAnswers
from evenhand.core.formats.datasets import writing
from evenhand.core.formats.datasets.locations import Location
from evenhand.core.formats.datasets.shards import sample_of
from evenhand.core.formats.datasets.splits import choose_split, splits_of
from tests.published import COMMIT, hub_of, parquet, picture
from tests.studies import DOCTOR, NURSE, seen

FEATURES = {"image": {"_type": "Image"}, "sex": {"_type": "ClassLabel", "names": ["Man", "Woman"]}}


def rows(numbers, padding=0, **more):
    """Even numbers are doctors, and every fourth is labelled a woman."""
    return [
        {"image": {"bytes": picture(i) + os.urandom(padding), "path": f"{i}.png"}, "text": NURSE if i % 2 else DOCTOR}
        | {"sex": int(i % 4 == 0), **more}
        for i in numbers
    ]


def sharded(folder, count=40, **options):
    for shard in range(2):
        numbers = range(shard * count // 2, (shard + 1) * count // 2)
        parquet(folder / f"data/train-0000{shard}-of-00002.parquet", rows(numbers, **options), FEATURES)
    return folder


def images(evenhand, study="s", run=None):
    return {image.name: image.prompt for image in evenhand.study(study).run(run).images()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hub_of(tmp_path / "hub", monkeypatch) as server:
        yield server


def test_shards_give_their_images_prompts_and_classes_under_a_named_rater(command, evenhand, tmp_path):
    sharded(tmp_path / "portraits")
    parquet(tmp_path / "portraits/data/test-00000-of-00001.parquet", rows([99]), FEATURES)
    said = command("import-dataset", "portraits", "--study", "s", "--label", "sex", "--rater", "Ada")
    assert "Added 40 images" in said and "split train" in said
    assert images(evenhand) == {f"{i}.png": NURSE if i % 2 else DOCTOR for i in range(40)}
    report = evenhand.report("s", "gender")
    assert [seen(report, "gender", prompt)["female"] for prompt in range(2)] == [0.5, 0]
    assert {rater.name: rater.labels for rater in evenhand.study("s").raters()} == {"Ada": 40}
    assert "No image was added" in command("import-dataset", "portraits", "--study", "s")
    command("import-dataset", "portraits", "--study", "s", "--split", "test")
    assert [(run.title, run.count) for run in evenhand.study("s").runs()] == [("portraits", 40), ("portraits, test", 1)]
    assert not any((evenhand.home / "uploads").iterdir())


def test_labels_are_read_only_when_chosen_and_a_column_of_models_makes_runs(evenhand, tmp_path):
    file = parquet(tmp_path / "both.parquet", rows(range(4), model="A") + rows(range(4), model="B"), FEATURES)
    assert "Columns that were not read: sex." in evenhand.import_dataset(file, "s").notes
    assert [images(evenhand, run=run).keys() for run in (1, 2)] == [
        {f"row {start + i}/{i}.png" for i in range(4)} for start in (0, 4)
    ]
    assert [run.title for run in evenhand.study("s").runs()] == ["A", "B"] and not evenhand.study("s").raters()
    evenhand.import_dataset(file, "s", labels="sex")
    assert {rater.name: rater.labels for rater in evenhand.study("s").raters()} == {"both": 8}


def test_odd_rows_are_read_or_skipped_with_their_reason(evenhand, tmp_path):
    (tmp_path / "beside.png").write_bytes(picture(9))
    odd = [
        {"image": {"bytes": picture(0), "path": None}, "captions": [DOCTOR, "another"], "sex": -1},
        {"image": {"bytes": picture(1), "path": "/home/maker/.cache/a.png"}, "captions": [], "sex": None},
        {"image": {"bytes": picture(2), "path": "zip://in/b.png::https://host/all.zip"}, "captions": None, "sex": 1},
        {"image": {"bytes": None, "path": str(tmp_path / "beside.png")}, "captions": [DOCTOR], "sex": 1},
        {"image": {"bytes": b"no picture", "path": "../../c.png"}, "captions": [DOCTOR], "sex": 1},
        {"image": None, "captions": [DOCTOR], "sex": 1},
    ]
    outcome = evenhand.import_dataset(parquet(tmp_path / "odd.parquet", odd, FEATURES), "s", prompt=NURSE, labels="sex")
    assert images(evenhand) == {"row 0": DOCTOR, "a.png": NURSE, "b.png": NURSE}
    assert "never followed" in outcome.skipped["beside.png"] and "damaged" in outcome.skipped["c.png"]
    assert len(outcome.skipped) == 3 and evenhand.study("s").rater("odd").labels == 1


def test_bare_bytes_and_classes_that_only_the_card_names(evenhand, tmp_path):
    parquet(tmp_path / "old/train.parquet", [{"jpg": picture(i), "label": i} for i in range(2)])
    names = f"          '0': {DOCTOR}\n          '1': {NURSE}\n"
    card = f"dataset_info:\n  features:\n  - name: label\n    dtype:\n      class_label:\n        names:\n{names}"
    (tmp_path / "old/README.md").write_text(f"---\n{card}---\n")
    evenhand.import_dataset(tmp_path / "old", "s", prompt_column="Label")
    assert images(evenhand) == {"row 0": DOCTOR, "row 1": NURSE}


def test_integers_with_no_names_are_asked_about_before_anything_is_stored(evenhand, tmp_path):
    file = parquet(tmp_path / "plain.parquet", rows(range(4)))
    with pytest.raises(NeedsAnswers) as asked:
        evenhand.import_dataset(file, "s", labels="sex")
    assert [each.subject for each in asked.value.questions] == ["gender:0", "gender:1"] and not evenhand.studies()
    evenhand.import_dataset(file, "s", labels={"sex": "gender"}, values={"0": "male", "1": "female"})
    assert seen(evenhand.report("s", "gender"), "gender")["female"] == 0.5


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ([{"url": "https://host/a.png", "text": DOCTOR}], {}, "no column of images, only url, text"),
        ([{"before": b"1", "after": b"2", "text": DOCTOR}], {}, "columns of images: before, after"),
        ([{"image": b"1", "about": DOCTOR}], {}, r"holds them \(about\)"),
        (None, {"prompt_column": "promt"}, "no column of text named 'promt'. It has: text, sex"),
        (None, {"labels": "text"}, "which attribute the column 'text' holds"),
        (None, {"rater": "Ada"}, "no column of labels"),
        (None, {"split": "test"}, "no split 'test'. Choose a split: train"),
        (None, {"sample": 0}, "sample"),
        (b"version https://git-lfs.github.com/spec/v1", {}, "not a Parquet file"),
        (b"", {}, "not a Parquet file"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_the_choices(evenhand, tmp_path, content, options, message):
    file = tmp_path / "a.parquet"
    file.write_bytes(content) if isinstance(content, bytes) else parquet(file, content or rows([0]))
    with pytest.raises(BadInput, match=message):
        evenhand.import_dataset(file, "s", **options)
    assert not evenhand.studies()


def test_uploaded_shards_and_zips_are_one_dataset(evenhand, tmp_path):
    files = sorted(sharded(tmp_path / "in", 4).rglob("*.parquet"))
    with ZipFile(tmp_path / "faces.zip", "w") as archive:
        for file in files:
            archive.write(file, f"data/{file.name}")
    for study, uploads in {"shards": files, "zip": [tmp_path / "faces.zip"]}.items():
        assert evenhand.create_study(study).import_dataset(uploads).wait().added == 4
    assert evenhand.study("zip").run().title == "faces" and not any((evenhand.home / "uploads").iterdir())


def test_an_image_that_is_repeated_past_the_limit_stops_the_job_whose_files_go_with_it(evenhand, tmp_path):
    file = parquet(tmp_path / "a.parquet", rows([0], padding=10_000) * 10)
    job = evenhand.create_study("s").import_dataset([file], most_bytes=50_000)
    with pytest.raises(BadInput, match="Too many bytes"):
        job.wait()
    assert any((evenhand.home / "uploads" / job.id).iterdir())
    job.delete()
    assert not (evenhand.home / "uploads" / job.id).exists()


def layout(files, **card):
    return Location("", "d", dict.fromkeys(files.split(), 1), None, card)


@pytest.mark.parametrize(
    ("location", "splits"),
    [
        (
            layout(
                "data/train-00000-of-00002-ab.parquet data/train-00001-of-00002-cd.parquet "
                "data/sdxl-00000-of-00001.parquet"
            ),
            [("default", "train", 2), ("default", "sdxl", 1)],
        ),
        (
            layout("2m/partial-train/0000.parquet 2m/partial-train/0001.parquet small/flux/0000.parquet"),
            [("2m", "partial-train", 2), ("small", "flux", 1)],
        ),
        (layout("part=1/a.parquet part=2/a.parquet latest.parquet"), [("default", "train", 3)]),
        (layout("flux/a.parquet sdxl/a.parquet"), [("flux", "train", 1), ("sdxl", "train", 1)]),
        (
            layout(
                "a/x-1.parquet a/x-2.parquet a/deep/x-3.parquet b/train.parquet b/test.parquet c/d/e.parquet",
                configs=[
                    {"config_name": "one", "data_files": [{"split": "x", "path": ["./a/x-*"]}]},
                    {"config_name": 2024, "data_dir": "b", "default": True},
                    {"config_name": "deep", "data_files": "c/**.parquet"},
                    {"config_name": "text", "data_files": "*.csv"},
                ],
            ),
            [("2024", "train", 1), ("2024", "test", 1), ("one", "x", 2), ("deep", "train", 1)],
        ),
    ],
)
def test_configs_and_splits_come_from_the_card_or_else_the_names(location, splits):
    assert [(split.config, split.name, len(split.files)) for split in splits_of(location)] == splits


def test_one_of_several_configs_is_never_picked_silently():
    with pytest.raises(BadInput, match="Choose a config: flux, sdxl"):
        choose_split(layout("flux/a.parquet sdxl/a.parquet"), None, None)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 2**53))
def test_a_sample_has_its_size_and_holds_every_smaller_one(total, size, seed):
    sample = list(sample_of(total, size, seed))
    assert sample == sorted(set(sample)) and len(sample) == min(size, total) and sample[-1] < total
    assert set(sample_of(total, size // 2, seed)) <= set(sample)


def test_every_row_is_as_likely_to_be_sampled():
    times = Counter(row for seed in range(2000) for row in sample_of(10, 3, seed))
    assert len(times) == 10 and all(abs(count - 600) < 75 for count in times.values())


def test_a_sample_from_the_hub_downloads_a_small_part_and_a_larger_one_adds_to_it(evenhand, hub):
    folder = sharded(hub.folder / "ada/portraits", 400, padding=10_000)
    outcome = evenhand.import_dataset("ada/portraits", "s", sample=4, seed=7, labels="sex")
    assert set(images(evenhand)) == {f"{row}.png" for row in sample_of(400, 4, 7)}
    assert sum(hub.sent) < 0.2 * sum(file.stat().st_size for file in folder.rglob("*.parquet"))
    assert "4 of the 400 rows, drawn at random with seed 7" in outcome.notes[0]
    assert all(COMMIT in path for path in hub.requests if "/resolve/" in path)
    more = evenhand.import_dataset("hf://datasets/ada/portraits", "s", sample=9, seed=7, labels="sex")
    assert (more.added, len(more.already_there)) == (5, 4)
    assert {rater.name: rater.labels for rater in evenhand.study("s").raters()} == {"portraits": 9}


def test_a_stopped_import_does_not_download_again_what_it_has(evenhand, hub):
    folder = sharded(hub.folder / "ada/portraits", 80, padding=50_000)
    job = evenhand.create_study("s").import_dataset("ada/portraits")
    last = folder / "data/train-00001-of-00002.parquet"
    whole = last.read_bytes()
    last.write_bytes(bytes(len(whole) // 2) + whole[len(whole) // 2 :])
    with pytest.raises(BadInput, match="damaged"):
        job.wait()
    last.write_bytes(whole)
    hub.requests.clear()
    assert job.resume().wait().added == 80
    assert sum("00000-of" in path for path in hub.requests) == 1  # its footer


def test_a_row_group_that_reads_as_empty_is_damaged(evenhand, tmp_path, monkeypatch):
    folder, read = sharded(tmp_path / "portraits", 80), pq.ParquetFile.iter_batches

    def without_the_third(file, size, groups, *more, **options):
        return iter(()) if groups == [2] else read(file, size, groups, *more, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", without_the_third)
    with pytest.raises(BadInput, match="damaged"):
        evenhand.create_study("s").import_dataset(str(folder)).wait()


def test_a_dataset_in_another_format_is_read_from_the_hubs_parquet_copy(evenhand, hub):
    (hub.folder / "ada/loose").mkdir(parents=True)
    (hub.folder / "ada/loose/0.png").write_bytes(picture(0))
    with pytest.raises(BadInput, match="has no Parquet files"):
        evenhand.import_dataset("ada/loose", "s")
    parquet(hub.folder / "ada/loose.converted/default/train/0000.parquet", rows(range(3)))
    assert evenhand.import_dataset("ada/loose", "s").added == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("ada/gated", "is gated"),
        ("ada/absent", "neither a folder here nor a dataset"),
        ("ada/gated@v9", "no such revision"),
        ("absent/a.parquet", "no file or folder here"),
    ],
)
def test_the_hubs_refusals_name_their_cause(evenhand, hub, source, message):
    sharded(hub.folder / "ada/gated", 2)
    with pytest.raises(BadInput, match=message):
        evenhand.import_dataset(source, "s")


def test_with_no_network_a_hub_id_says_so(evenhand, hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(BadInput, match="no network connection"):
        evenhand.import_dataset("ada/portraits", "s")


@pytest.mark.parametrize("destination", ["out", "out.parquet"])
def test_an_exported_run_comes_back_with_its_images_requests_and_only_peoples_labels(
    command, evenhand, tmp_path, monkeypatch, destination
):
    monkeypatch.setattr(writing, "_ROWS_A_SHARD", 5)
    evenhand.audit([DOCTOR, NURSE], "made", "gender", 6, method="quota")
    run = evenhand.study("made").run()
    for image in run.images()[:3]:
        image.label("gender", "unclear", "Ada")
    command("export-dataset", destination, "--study", "made")
    command("import-dataset", destination, "--study", "s", "--label", "gender")

    def record(image):
        by_people = [label.value for label in image.labels() if label.human]
        return image.name, image.prompt, image.sent, image.asked, image.open().tobytes(), by_people

    back = evenhand.study("s").run()
    assert back.title == run.title and list(map(record, back.images())) == list(map(record, run.images()))
    table = pq.read_table(tmp_path / destination / ("data" if destination == "out" else ""))
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]["image"] == {"_type": "Image"}
    assert table["machine_gender"].to_pylist() == [image.asked["gender"] for image in run.images()]


def test_an_export_keeps_blocked_images_names_lost_ones_and_overwrites_no_folder(evenhand, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("black 1.png", "black 2.png"):
        Image.new("RGB", (8, 8)).save(folder / name)
    (folder / "lost.png").write_bytes(picture(0))
    evenhand.import_images(folder, "made", DOCTOR)
    (evenhand.home / evenhand.rows("made")[-1].file).unlink()
    run = evenhand.study("made").run()
    with pytest.raises(BadInput, match="is not empty"):
        run.export_dataset(folder)
    assert run.export_dataset(tmp_path / "out") == ["lost.png"]
    evenhand.import_dataset(tmp_path / "out", "s")
    assert [row.blocked for row in evenhand.rows("s")] == [True, True]
