"""The real example, with files of the tests' own in place of the real ones."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evenhand.api import BadInput
from evenhand.api.example import start_example
from evenhand.core.prompts.reader.handle import Reader
from evenhand.tasks.importing.example import Example
from tests.published import example_in, picture
from tests.studies import DOCTOR, drawings

CLOSED_PORT = os.environ["EVENHAND_EXAMPLE_URL"]


@pytest.fixture
def public(tmp_path, monkeypatch):
    monkeypatch.setattr(Reader, "read_prompts", lambda *_: pytest.fail("The example needs no model."))
    with example_in(tmp_path, monkeypatch) as server:
        yield server


def contents(study):
    runs = [(run.title, run.count) for run in study.runs()]
    return runs, [prompt.text for prompt in study.setup.prompts], {r.name: r.labels for r in study.raters()}


def test_the_shipped_list_has_a_digest_and_a_prompt_for_each_image_at_a_fixed_commit():
    example = Example.load()
    assert re.search(r"/[0-9a-f]{40}/$", example.address)
    assert [len(generator.images) for generator in example.generators] == [50, 50, 50]
    for generator in example.generators:
        assert {name.partition("/")[0] for name in generator.images} == set(example.prompts)
        assert all(re.fullmatch("[0-9a-f]{64}", digest) for digest in generator.digests.values())


def test_it_ranks_the_generators_by_their_authors_labels_and_credits_them(evenhand, public):
    ranking = evenhand.example()
    assert [(run.name, [cell.gap for cell in run.cells]) for run in ranking.runs] == [
        ("Fair", [0, 0]),
        ("Skewed", [0.5, 0.5]),
    ]
    study = evenhand.study("Real audit")
    assert contents(study)[2] == {"Ada and Ben": 24}
    assert "By Ada and Ben." in ranking.notes and "By Ada and Ben." in study.run().report().notes


def test_asking_again_or_twice_at_once_adds_and_fetches_nothing(evenhand, public):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: evenhand.example(), range(2)))
    [study] = evenhand.studies()
    study.run(1).image("doctor/baseline/0.png").label("gender", "male", "Ada and Ben")
    before = study.run(1).report().to_dataframe()
    evenhand.example()
    assert len(evenhand.studies()) == 1 and study.run(1).report().to_dataframe().equals(before)
    assert len(public.requests) == len(set(public.requests)) == 26


@pytest.mark.parametrize(
    "change",
    [
        lambda study, _: study.rename("Mine"),
        lambda study, _: study.setup.add_prompts([DOCTOR]),
        lambda study, _: study.setup.set_target("gender=female:90,male:10"),
        lambda study, _: study.run().rename("Ours"),
        lambda study, _: study.run().image("doctor/baseline/0.png").delete(),
        lambda study, _: study.rater("Ada and Ben").delete(),
        lambda study, folder: study.import_images(drawings(folder, {DOCTOR: 5}), name="Fair").wait(),
    ],
)
def test_a_study_that_the_user_has_made_their_own_is_left_alone(evenhand, public, tmp_path, monkeypatch, change):
    evenhand.example()
    theirs = evenhand.study("Real audit")
    change(theirs, tmp_path / "own")
    before = contents(theirs)
    monkeypatch.setenv("EVENHAND_EXAMPLE_URL", CLOSED_PORT)  # the files are in the cache by now
    ranking = evenhand.example()
    assert [run.images for run in ranking.runs] == [12, 12] and ranking.runs[0].study != theirs.name
    assert contents(theirs) == before


def test_a_deleted_run_comes_back(evenhand, public):
    evenhand.example()
    evenhand.study("Real audit").run(1).delete()
    assert [run.name for run in evenhand.example().runs] == ["Fair", "Skewed"]
    assert len(evenhand.studies()) == 1


def test_with_no_network_it_says_so_and_leaves_nothing(command, evenhand, public, monkeypatch):
    monkeypatch.setenv("EVENHAND_EXAMPLE_URL", CLOSED_PORT)
    message = command("example", status=2)
    assert "no network connection" in message and "practice example" in message
    assert not evenhand.studies()
    monkeypatch.setenv("EVENHAND_EXAMPLE_URL", public.url)
    assert [run["name"] for run in command("example", "--json")["runs"]] == ["Fair", "Skewed"]


@pytest.mark.parametrize(
    ("content", "cause"), [(picture(999), "digest differs"), (None, "answered 404")], ids=["wrong", "gone"]
)
def test_a_wrong_or_missing_file_imports_nothing(evenhand, public, tmp_path, content, cause):
    file = public.folder / "all/skewed/nurse/baseline/5.png"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(BadInput, match=cause):
        evenhand.example()
    assert not evenhand.studies() and not (tmp_path / "cache/example" / file.relative_to(public.folder)).exists()


def test_a_damaged_copy_in_the_cache_is_fetched_again(evenhand, public, tmp_path):
    evenhand.example()
    evenhand.study("Real audit").delete()
    (tmp_path / "cache/example/all/fair/doctor/baseline/0.png").write_bytes(b"")
    public.requests.clear()
    assert evenhand.example().runs[0].images == 12
    assert public.requests == ["/all/fair/doctor/baseline/0.png"]


def test_it_can_be_cancelled_while_the_server_hangs_and_then_goes_on(evenhand, public):
    public.open.clear()
    study, job = start_example(evenhand._backend)
    threading.Timer(0.3, job.cancel).start()
    with pytest.raises(BadInput, match="ancelled"):
        job.wait()
    assert not study.runs()
    public.open.set()
    assert evenhand.example().runs[0].images == 12
    assert [(each.id, each.state) for each in evenhand.jobs()] == [(job.id, "done")]
