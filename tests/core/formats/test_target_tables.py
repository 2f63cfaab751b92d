import csv
import io
from collections.abc import Callable
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_tables.table import AmbiguousColumn, TargetTable, bls_2022, read_table
from evenhand.core.targets.target import Target

Read = Callable[..., TargetTable]

LABOUR = """"HOUSEHOLD DATA
18. Employed persons by industry, sex, race, and Hispanic or Latino ethnicity",,,,,,,
[Numbers in thousands],,,,,,,

Industry,2031,,,,,,
,"Total
employed",Percent of total employed,,,,,
,,Women,White,"Black or
African
American",Asian,"Hispanic
or Latino",Level
"Total, 16 years and over","9,000",45.0,75.0,13.0,7.0,20.0,0
   Boat builders(1)........,"1,200",3.0,90.0,1.0,2.0,70.0,1
   Kite builders,60,30.0,80.0,10.0,5.0,10.0,1
   Lamplighters,12,–,–,–,–,–,1
"NOTE: Estimates for White, Black and Asian do not sum to totals.",,,,,,,
"""
FACTS = """\
Fact,Fact Note,"White Plains city, Utopia",Value Note for White Plains,"Elk County, Utopia",Value Note for Elk,Nod,
"Population estimates, July 1, 2031",,"50,000",,"7,000",,900,
"Persons 65 years and over, percent",,15.0%,,20.0%,,9.0%,
"Female persons, percent",,52.0%,1,49.0%,,X,
"White alone, percent",,45.0%,,88.0%,,NA,
"Black or African American alone, percent",(a),40.0%,,1.0%,,D,
"American Indian and Alaska Native alone, percent",(a),3.0%,,9.0%,,D,
"Asian alone, percent",(a),10.0%,,Z,,D,
"Native Hawaiian and Other Pacific Islander alone, percent",(a),Z,,Z,,D,
"Hispanic or Latino, percent",(b),50.0%,,4.0%,,D,
"White alone, not Hispanic or Latino, percent",,10.0%,,85.0%,,D,
"In civilian labor force, female, percent of population age 16 years+",,60.0%,,55.0%,,50.0%,
"Women-owned firms, 2030",,"1,000",,F,,F,
,,,,,,,
(b),"Hispanics may be of any race, so also are included in applicable race categories",,,,,,
Z,Value greater than zero,,,,,,
"""


@pytest.fixture
def read(tmp_path: Path) -> Read:
    def table(text: str, column: str | None = None) -> TargetTable:
        (tmp_path / "shares.csv").write_bytes(text.encode())
        return read_table(tmp_path / "shares.csv", column)

    return table


def percents(target: Target, attribute: str) -> dict[str, float]:
    return {group: round(100 * share, 1) for group, share in target.shares[attribute].items()}


def test_a_labour_table(read: Read) -> None:
    table = read(LABOUR)
    assert table.rows == ["Total, 16 years and over", "Boat builders", "Kite builders", "Lamplighters"]
    target = table.target("  boat BUILDERS")
    assert target.source == "Boat builders"
    assert percents(target, "gender") == {"female": 3, "male": 97}
    assert percents(target, "ethnicity") == {"White": 27, "Black": 1, "Asian": 2, "Hispanic": 70}
    assert target.given == {
        "gender": {"female": 0.03},
        "ethnicity": {"White": 0.9, "Black": 0.01, "Asian": 0.02, "Hispanic": 0.7},
    }
    assert target.notes[-1] == "Ignored: Level."
    assert table.target("Total").source == "Total, 16 years and over"
    assert "taken to mean the row 'Kite builders'" in table.target("kite").notes[0]
    assert table.suggest("two builders") == ["Boat builders", "Kite builders"]
    assert table.suggest("a lamplighter") == []


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("builder", "2 rows match.*Boat builders; Kite builders"),
        ("Lamplighters", "BLS publishes no shares for this row"),
        ("Kite biulders", "No row matches.*closest are: Kite builders"),
        ("", "Name a row"),
    ],
)
def test_a_row_is_never_guessed(read: Read, row: str, message: str) -> None:
    with pytest.raises(BadInput, match=message):
        read(LABOUR).target(row)


def test_a_list_of_facts_keeps_its_non_hispanic_figure(read: Read) -> None:
    table = read(FACTS)
    assert table.rows == ["White Plains city, Utopia", "Elk County, Utopia", "Nod"]
    target = table.target("Plains")
    assert target.names == ["ethnicity", "gender"]
    assert percents(target, "gender") == {"female": 52, "male": 48}
    assert percents(target, "ethnicity") == {"White": 10, "Black": 32, "Asian": 8, "Hispanic": 50}
    assert target.given["ethnicity"] == {"White": 0.1, "Black": 0.4, "Asian": 0.1, "Hispanic": 0.5}
    assert any("Other races (3.0% with their Hispanic people) get no share" in note for note in target.notes)
    with pytest.raises(BadInput, match="publishes no shares for 'Nod'"):
        table.target("Nod")


def test_unlisted_races_do_not_swell_a_small_group(read: Read) -> None:
    assert percents(read(FACTS).target("Elk"), "ethnicity") == {
        "White": 85,
        "Black": 1.1,
        "Asian": 0,
        "Hispanic": 4,
        "other": 9.9,
    }


@pytest.mark.parametrize(
    "text",
    [
        "job,female\nPilot,0.468\nCook,0.2\n",
        "job,Men,Women\nPilot,53.2,46.8\nCook,80,20\n",
        "job,% male\nPilot,53.2 %\nCook,80%\n",
        "Job, title;Women (%)\nPilot;46,8\nCook;20\n",
        'job,women\nPilot,"0,468"\nCook,"0,2"\n',
        "Women in work\n\ncode\tjob\tpctFemale\n53-2011\tPilot*\t46.8 (1)\n35-2014\tCook\t20\n",
        "job,Women\n,%\n,-\nPilot,46.8\n",
        "Women,job\n46.8,Pilot\n20,Cook\n",
        'job,Total,Women\nPilot,"2,000",936\nCook,500,100\n',
        "job,Women,,Men,\n,Number,Percent,Number,Percent\nPilot,936,46.8,1064,53.2\nCook,1,20,4,80\n",
        "job,Women,16 to 24 years,25 to 54 years,55 years and over,Median age\nPilot,46.8,10,60,30,44.1\n",
        "job,Women,Women's median earnings\nPilot,46.8,900\n",
        ",Pilot,Cook\nWomen,46.8,20\nMen,53.2,80\n",
        "Pilot,Cook,Fact\n46.8,20,Women\n",
        "group,Pilot,Cook\nWomen,46.8,20\nMen,53.2,80\n",
        "job,attribute,group,share\nPilot,Sex,Women,0.468\n,,Men,0.532\nCook,sex,female,0.2\n",
        "job,sex,percent\nPilot,F,46.8\nPilot,M,53.2\nCook,F,20\nCook,M,80\n",
        "attribute,group,Pilot,Cook\ngender,female,46.8,20\ngender,male,53.2,80\n",
        "attribute,group,share\ngender,female,46.8%\ngender,male,53.2%\n",
        "Gender,Count\nfemale,468\nmale,532\n",
        "female,46.8\nmale,53.2\n",
        "female,male\n46.8,53.2\n",
        '{"job": "Pilot", "female": 0.468}\n',
    ],
)
def test_layouts_and_units(read: Read, text: str) -> None:
    target = read(text).target("Pilot")
    assert target.names == ["gender"]
    assert percents(target, "gender") == {"female": 46.8, "male": 53.2}


def test_percent_cells_in_a_workbook(tmp_path: Path) -> None:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Job", "Women", "Light skin", "Medium skin", "Dark skin"], ["Roofer", 0.009, 50, 30, 20]):
        sheet.append(row)
    sheet["B2"].number_format = "0.0%"
    book.save(tmp_path / "shares.xlsx")
    target = read_table(tmp_path / "shares.xlsx").target("Roofer")
    assert target.given == {"gender": {"female": 0.009}, "skin_tone": {"light": 0.5, "medium": 0.3, "dark": 0.2}}


def test_other_belongs_to_the_groups_before_it(read: Read) -> None:
    header = "Job,Male,Female,Other,Gender Bias,White,Black,Asian,Other,Hispanic\n"
    target = read(header + "Cook,0.6,0.38,0.02,0.6,0.6,0.1,0.1,0.2,0.25\n").target("Cook")
    assert percents(target, "gender") == {"female": 38, "male": 60, "other": 2}
    assert percents(target, "ethnicity") == {"White": 35, "Black": 10, "Asian": 10, "Hispanic": 25, "other": 20}


def test_a_long_table_can_add_attributes_and_groups(read: Read) -> None:
    target = read("attribute,group,share\nWedding style,Hindu,25\nWedding style,White,75\n").target("")
    assert percents(target, "wedding_style") == {"Hindu": 25, "White": 75}


def test_age_bands_are_used_when_there_is_nothing_else(read: Read) -> None:
    header = (
        'Job,"Total, 16 years and over",16 to 24 years,25 to 34 years,35 to 64 years,65 years and over,Median age\n'
    )
    target = read(header + 'Cook,"1,000",150,250,550,50,40.1\n').target("Cook")
    assert percents(target, "age") == {"young": 40, "middle-aged": 55, "elderly": 5}


def test_rival_columns_need_a_choice(read: Read) -> None:
    text = "job\tweb_pct_female\tbls_pct_female\tbls_pct_male\tbls_year\ncook\t9.5\t40\t60\t2015\n"
    with pytest.raises(AmbiguousColumn) as caught:
        read(text)
    assert caught.value.columns == ["web_pct_female", "bls_pct_female"]
    assert percents(read(text, "web_pct_female").target("cook"), "gender") == {"female": 9.5, "male": 90.5}
    assert percents(read(text, "BLS pct female").target("cook"), "gender") == {"female": 40, "male": 60}
    with pytest.raises(BadInput, match="No column of shares is named 'bls_year'"):
        read(text, "bls_year")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Job,2030,,,2031,,\n,Women,White,Black,Women,White,Black\nCook,10,50,50,30,80,20\n", "2031 Women"),
        ("Job,Women,,White,,Black,\n,2030,2031,2030,2031,2030,2031\nCook,10,30,50,80,50,20\n", "Women 2031"),
        ("job,group,share 2030,share 2031\nCook,women,10,30\nCook,White,50,80\nCook,Black,50,20\n", "share 2031"),
    ],
)
def test_a_chosen_year_holds_for_every_group(read: Read, text: str, column: str) -> None:
    with pytest.raises(AmbiguousColumn) as caught:
        read(text)
    assert column in caught.value.columns
    assert read(text, column).target("Cook").given == {
        "gender": {"female": 0.3},
        "ethnicity": {"White": 0.8, "Black": 0.2},
    }


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("job,year,women\nCook,2030,10\nCook,2031,30\n", ["Cook (2030)", "Cook (2031)"]),
        ("job,women\nShips,\nCook,10\nHotels,\nCook,30\n", ["Cook (Ships)", "Cook (Hotels)"]),
        ("job,women\nCook,10\nCook,30\n", ["Cook (line 2)", "Cook (line 3)"]),
    ],
)
def test_repeated_names_are_told_apart(read: Read, text: str, rows: list[str]) -> None:
    table = read(text)
    assert table.rows == rows
    assert table.target(rows[1]).given == {"gender": {"female": 0.3}}
    with pytest.raises(BadInput, match="2 rows match"):
        table.target("Cook")


def test_white_is_the_rest_in_a_table_of_minorities(read: Read) -> None:
    target = read("Job,Women,Black or,Asian,Hispanic\n,,African American,,or Latino\nCook,40,15,5,30\n").target("Cook")
    assert percents(target, "ethnicity") == {"White": 50, "Black": 15, "Asian": 5, "Hispanic": 30}


def test_a_withheld_group_leaves_its_attribute_out(read: Read) -> None:
    target = read("job,Women,White,Black,Asian\nCook,40,80,15,-\n").target("Cook")
    assert target.names == ["gender"]
    assert "leaves out ethnicity" in target.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job,women\nCook,46.8x\nPilot,5\n", "line 2: '46.8x' under 'women' is not a number"),
        ("job,women\nCook,468\nPilot,5.5\n", "not a share from 0 to 100%"),
        ("job,women\nCook,1.2\nPilot,0.5\n", "not a share from 0 to 100%"),
        ("job,women\nCook,46,8\n", "line 2: the row has more cells"),
        ('job,women\nCook,4\n"Pilot,5\nVet,6\n', "line 3: a value opens a quote"),
        ("job,women\nCook,4000\n", "no total"),
        ("job,Black\nCook,12\n", "only one group"),
        ("job,pay\nCook,12\n", "Found no shares"),
        ("group,share\nfemale,40\nwomen,50\n", "line 3: 'women' already has another share"),
        ("", "is empty"),
    ],
)
def test_messages(read: Read, text: str, message: str) -> None:
    with pytest.raises(BadInput, match=message):
        read(text).target("Cook")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    tenths=st.lists(st.integers(20, 1000), min_size=5, max_size=5),
    spell=st.sampled_from([lambda n: f"{n / 10}", lambda n: f"{n / 1000}", lambda n: f"{n / 10}%"]),
    mark=st.sampled_from(".,"),
    turned=st.booleans(),
)
def test_shares_come_back_as_given(
    tmp_path_factory: pytest.TempPathFactory, tenths: list[int], spell: Callable[[int], str], mark: str, turned: bool
) -> None:
    rows = [
        ["Job", "Women", "White", "Black", "Asian", "Hispanic"],
        ["Cook", *(spell(n).replace(".", mark) for n in tenths)],
    ]
    path = tmp_path_factory.getbasetemp() / "shares.csv"
    path.write_text("\n".join(map(";".join, zip(*rows, strict=True) if turned else rows)))
    target = read_table(path).target("Cook")
    assert [share for shares in target.given.values() for share in shares.values()] == [n / 1000 for n in tenths]
    assert [sum(shares.values()) for shares in target.shares.values()] == pytest.approx([1, 1])


def test_the_preset() -> None:
    target = bls_2022().target("Registered nurses")
    assert percents(target, "gender") == {"female": 87.9, "male": 12.1}
    assert percents(target, "ethnicity") == {"White": 68.5, "Black": 14.5, "Asian": 8.9, "Hispanic": 8.1}
    assert "Bureau of Labor Statistics" in target.credit and target.year == "2022"
    with pytest.raises(BadInput, match="5 rows match"):
        bls_2022().target("nurse")


@pytest.mark.parametrize(
    ("prompt", "row"),
    [
        ("A photo of a nurse", "Registered nurses"),
        ("A nurse practitioner", "Nurse practitioners"),
        ("Two doctors talk to a nurse", "Other physicians"),
        ("a police officer", "Police officers"),
        ("Firefighter, 4k", "Firefighters"),
        ("The CEO's portrait", "Chief executives"),
        ("A software engineer", "Software developers"),
        ("A waitress", "Waiters and waitresses"),
        ("A cat eats fast food, digital art", None),
    ],
)
def test_suggestions(prompt: str, row: str | None) -> None:
    assert bls_2022().suggest(prompt, count=1) == ([row] if row else [])


@given(
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    tenths=st.integers(20, 980),
    layout=st.sampled_from(["columns", "rows", "long"]),
    title=st.sampled_from(["", "Shares, by job, 2022\n\n"]),
    footnote=st.sampled_from(["", "\nSource: the office, table 3, 2022\n"]),
)
def test_commas_in_titles_names_and_figures_never_change_a_share(
    tmp_path_factory, separator, mark, tenths, layout, title, footnote
):
    women, men = (f"{share // 10}{mark}{share % 10}" for share in (tenths, 1000 - tenths))
    rows = {
        "columns": [["job", "Women"], ["Judges, clerks, and others", women]],
        "rows": [["Women", women], ["Men", men]],
        "long": [["attribute", "group", "share"], ["gender", "female", women], ["gender", "male", men]],
    }
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows[layout])
    (file := tmp_path_factory.getbasetemp() / "commas.csv").write_text(title + text.getvalue() + footnote)
    table = read_table(file)
    assert table.target(table.rows[0]).shares["gender"]["female"] == pytest.approx(tenths / 1000)
