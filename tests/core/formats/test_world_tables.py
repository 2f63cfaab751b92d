"""Tables as statistics offices outside the United States publish them. Every figure is made up."""

import itertools
import random

import pytest

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_tables.table import UnclearTable, read_table
from evenhand.core.targets.attributes import BUILT_IN, new_attribute

COARSE, FINE = BUILT_IN["ethnicity"], BUILT_IN["ethnicity_detailed"]


@pytest.fixture
def read(tmp_path):
    def table(text, attributes=(), **answers):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.csv", answers=answers, attributes=attributes)

    return table


def percents(target):
    return {
        name: {group: round(100 * share, 1) for group, share in own.items() if share}
        for name, own in target.shares.items()
    }


def long(header, line, values, separator=","):
    """A line for each job and sex, in which pilots are a quarter women."""
    figures = {"Pilots": (10.5, 31.5, 42.0), "Cooks": (300.2, 100.1, 400.3)}
    lines = [
        line.format(job=job, code=f"OC{len(job)}", sex=sex, value=figure)
        for job, own in figures.items()
        for sex, figure in zip(values, own, strict=False)
    ]
    return "\n".join([header, *lines]).replace(",", separator).replace("~", ",") + "\n"


@pytest.mark.parametrize(
    "text",
    [
        long(
            "DATAFLOW,freq,isco08,age,sex,unit,geo,TIME_PERIOD,OBS_VALUE,OBS_FLAG",
            "ESTAT:X(1.0),Annual,{job},From 15 to 64 years,{sex},Thousand persons,Nod,2031,{value},",
            ["Females", "Males", "Total"],
        ),
        long(
            "isco08,sex,TIME_PERIOD,OBS_VALUE", "{code}:{job},{sex},2031,{value}", ["F:Females", "M:Males", "T:Total"]
        ),
        long(
            "isco08,Occupation,sex,Sex,TIME_PERIOD,OBS_VALUE",
            "{code},{job},{sex},2031,{value}",
            ["F,Females", "M,Males", "T,Total"],
        ),
        long(
            "REF_AREA,SEX,OCU,TIME_PERIOD,OBS_VALUE,UNIT_MULT,DECIMALS",
            "NOD,{sex},{job},2031,{value},3,1",
            ["SEX_F", "SEX_M", "SEX_T"],
        ),
        long("REF_AREA,SEX,OCCUPATION,TIME_PERIOD,OBS_VALUE", "NOD,{sex},{job},2031,{value}", ["F", "M", "_T"]),
        long(
            "ref_area.label,sex.label,classif1.label,time,obs_value,note_source.label",
            "Nod,{sex},Occupation (ISCO-08): {job},2031,{value},Repository {value}",
            ["Sex: Female", "Sex: Male", "Sex: Total"],
        ),
        long(
            "ref_area.label,sex.label,classif1.label,time,obs_value", "Nod,{sex},{job},2031,{value}", ["Female", "Male"]
        ),
        long("unit~isco08~sex~geo\\TIME_PERIOD,2031 ", "THS~{job}~{sex}~NO,{value} u", "FMT", "\t"),
        long(
            "Beruf,Geschlecht,Jahr,Wert", "{job},{sex},2031,{value}", ["weiblich", "männlich", "Insgesamt"], ";"
        ).replace(".", ","),
        long("Ocupación,Sexo,Periodo,Total", "{job},{sex},2031,{value}", ["Mujeres", "Hombres", "Ambos sexos"], ";"),
        long("Ocupación,Sexo,Año,Valor", "{job},{sex},2031,{value}", "MH"),
        "Employment by sex, 2031\n\n" + long("job,who,value", "{job},{sex},{value}", ["women", "men", "total"]),
        "job,year,Total,Male,Female\nPilots,2031,42.0,31.5,10.5\nCooks,2031,400.3,100.1,300.2\n",
    ],
)
def test_the_long_layout(read, text):
    table = read(text)
    assert table.rows == ["Pilots", "Cooks"]
    target = table.target("pilots")
    assert percents(target) == {"gender": {"female": 25, "male": 75}}
    assert target.given["gender"]["female"] == 0.25
    assert target.year == "2031"


def test_whatever_else_varies_names_the_rows_in_any_order_of_lines(read):
    cells = list(itertools.product(["Pilots", "Cooks"], ["Nod", "Oz"], ["15+", "15-24"], ["2030", "2031"]))
    women = {cell: 10 + i for i, cell in enumerate(cells)}
    lines = [
        f"Survey of {cell[1]},{','.join(cell)},{sex},{figure}"
        for cell in cells
        for sex, figure in (("F", 2 * women[cell]), ("M", 200 - 2 * women[cell]), ("T", 200))
    ]
    for seed in range(3):
        random.Random(seed).shuffle(lines)
        table = read("\n".join(["source.label,occupation,geo,age,time,sex,obs_value", *lines]))
        assert len(table.rows) == len(cells)
        target = table.target("cooks oz 15-24 2031")
        assert (percents(target)["gender"]["female"], target.year) == (women["Cooks", "Oz", "15-24", "2031"], "2031")
    with pytest.raises(BadInput, match="8 rows match"):
        table.target("Cooks")


def test_crossed_groups_are_added_up(read):
    lines = ["Female,White,30", "Female,Black,10", "Male,White,50", "Male,Black,10"]
    expected = {"gender": {"female": 40, "male": 60}, "ethnicity": {"White": 80, "Black": 20}}
    assert percents(read("\n".join(["Sex,Ethnic group,Observation", *lines])).target("")) == expected
    totals = ["Total,White,80", "Total,Black,20", "Female,Total,40", "Male,Total,60", "Total,Total,100"]
    assert percents(read("\n".join(["Sex,Ethnic group,Observation", *lines, *totals])).target("")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "job,sex,obs_value\nCooks,F,70\nCooks,M,78\nCooks,T,74\n",
        "job,indicator,sex,obs_value\nCooks,Employment rate,F,70\nCooks,Employment rate,M,78\n",
    ],
)
def test_rates_are_not_shares(read, text):
    with pytest.raises(BadInput, match="rates or averages"):
        read(text).target("Cooks")


def test_bands_of_age_that_overlap_are_counted_once(read):
    bands = {"From 15 to 64 years": 90, "From 15 to 34 years": 30, "From 35 to 64 years": 60, "65 years or over": 10}
    text = "age,OBS_VALUE\n15 years or over,100\n" + "".join(f"{band},{value}\n" for band, value in bands.items())
    assert percents(read(text).target("")) == {"age": {"young": 30, "middle-aged": 60, "elderly": 10}}


@pytest.mark.parametrize(
    "text",
    [
        "Beruf;Frauen;Männer\nKoch;40,0;60,0",
        "Beruf;Frauenanteil in %\nKoch;40",
        "Beruf;Insgesamt;weiblich;männlich\nKoch;2.000;800;1.200",
        "Ocupación;Ambos sexos;Hombres;Mujeres\nKoch;50,5;30,3;20,2",
        "Métier;Part des femmes (en %)\nKoch;40,0",
        "Profissão,Homens,Mulheres\nKoch,600,400",
        "Professione;Maschi;Femmine;Totale\nKoch;600;400;1.000",
        'व्यवसाय,कुल,पुरुष,महिलाएं\nKoch,"10,00,000","6,00,000","4,00,000"',
        "職業,男女計,男,女\nKoch,1000,600,400",
        "職業,女性の割合（％）\nKoch,４０．０",
        "职业,合计,男性,女性\nKoch,1000,600,400",
    ],
)
def test_headings_in_other_languages(read, text):
    assert percents(read(text).target("Koch")) == {"gender": {"female": 40, "male": 60}}


CENSUS = {
    "Total: All usual residents": 1000,
    "Asian, Asian British or Asian Welsh": 300,
    "Asian, Asian British or Asian Welsh: Indian": 150,
    "Asian, Asian British or Asian Welsh: Pakistani": 50,
    "Asian, Asian British or Asian Welsh: Chinese": 70,
    "Asian, Asian British or Asian Welsh: Other Asian": 30,
    "Black, Black British, Black Welsh, Caribbean or African": 100,
    "Black, Black British, Black Welsh, Caribbean or African: African": 100,
    "Mixed or Multiple ethnic groups": 60,
    "Mixed or Multiple ethnic groups: White and Asian": 60,
    "White": 500,
    "White: English, Welsh, Scottish, Northern Irish or British": 480,
    "White: Irish": 20,
    "Other ethnic group": 40,
    "Other ethnic group: Arab": 10,
    "Other ethnic group: Any other ethnic group": 30,
}
LEAVES = {name: count for name, count in CENSUS.items() if ":" in name and "Total" not in name}


def wide(figures, prefix="Ethnic group: ", suffix=""):
    return f"area;{';'.join(f'{prefix}{name}{suffix}' for name in figures)}\nNod;{';'.join(map(str, figures.values()))}"


@pytest.mark.parametrize(
    "text",
    [
        wide(CENSUS),
        wide(CENSUS, ""),
        wide(LEAVES),
        "area;Ethnic group (20 categories) Code;Ethnic group (20 categories);Observation\nNod;-8;Does not apply;0\n"
        + "".join(f"Nod;{code};{name};{count}\n" for code, (name, count) in enumerate(LEAVES.items())),
    ],
)
def test_a_nested_census_at_each_level(read, text):
    table = read(text)
    assert percents(table.in_groups_of([COARSE]).target("Nod")) == {
        "ethnicity": {"White": 50, "Asian": 30, "Black": 10, "other": 10}
    }
    assert percents(table.in_groups_of([COARSE.with_group("South Asian")]).target("Nod")) == {
        "ethnicity": {"White": 50, "South Asian": 20, "Asian": 10, "Black": 10, "other": 10}
    }
    detailed = table.in_groups_of([FINE]).target("Nod")
    assert percents(detailed) == {
        "ethnicity_detailed": {
            "White": 50,
            "South Asian": 20,
            "East Asian": 7,
            "Black": 10,
            "Middle Eastern": 1,
            "other": 12,
        }
    }
    assert any("Counted as other" in note and "Asian Welsh" in note for note in detailed.notes)


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        (
            {"White": 700, "Black": 100, "Asian": 100, "Chinese": 50, "Mixed": 30, "Other": 20},
            {"White": 70, "Black": 10, "Asian": 15, "other": 5},
        ),
        ({"Total": 1000, "White": 700, "Asian": 300, "Indian": 200}, {"White": 70, "Asian": 30}),
        (
            {"Total": 1000, "White": 700, "Asian": 100, "Indian": 100, "Black": 100},
            {"White": 70, "Asian": 20, "Black": 10},
        ),
        ({"White": 70, "Asian": 30, "South Asian": 20, "East Asian": 10}, {"White": 70, "Asian": 30}),
        (
            {"White British": 60, "White Irish": 5, "Other White": 5, "Black African": 20, "Black Caribbean": 10},
            {"White": 70, "Black": 30},
        ),
        (
            {"White": 505, "Black": 200, "Asian": 200, "American Indian": 45, "Two or more races": 50},
            {"White": 50.5, "Black": 20, "Asian": 20, "other": 9.5},
        ),
        (
            {"Branca": 43, "Preta": 10, "Parda": 45, "Amarela": 1, "Indígena": 1},
            {"White": 43, "Black": 10, "Asian": 1, "other": 46},
        ),
        (
            {
                "Total:": 1000,
                "Total:!!Not Hispanic or Latino:": 800,
                "Total:!!Not Hispanic or Latino:!!White alone": 700,
                "Total:!!Not Hispanic or Latino:!!Asian alone": 100,
                "Total:!!Hispanic or Latino:": 200,
                "Total:!!Hispanic or Latino:!!White alone": 150,
            },
            {"White": 70, "Asian": 10, "Hispanic": 20},
        ),
    ],
)
def test_nobody_is_counted_twice_or_left_out(read, figures, expected):
    assert percents(read(wide(figures, "")).target("Nod")) == {"ethnicity": expected}


def test_a_share_is_given_as_the_table_gives_it_when_a_group_is_ignored(read):
    target = read(wide({"Total": 1000, "White": 505, "Black": 434, "Martian": 61}, "")).target("Nod")
    assert target.given["ethnicity"]["White"] == 0.505
    assert "Ignored: Martian." in target.notes and any("93.9%" in note for note in target.notes)


def test_finer_groups_stay_apart_unless_the_target_is_coarser(read):
    table = read("job,White,South Asian,East Asian\nCook,50,30,20")
    assert percents(table.target("Cook")) == {"ethnicity_detailed": {"White": 50, "South Asian": 30, "East Asian": 20}}
    coarse = table.in_groups_of([COARSE]).target("Cook")
    assert percents(coarse) == {"ethnicity": {"White": 50, "Asian": 50}}
    assert "Counted as Asian: South Asian; East Asian." in coarse.notes


def test_a_table_knows_the_users_own_groups(read):
    typed = read("attribute,group,share\nethnicity,South Asian,70\nethnicity,East Asian,20\nethnicity,Sami,10")
    assert percents(typed.target("")) == {"ethnicity": {"South Asian": 70, "East Asian": 20, "Sami": 10}}
    own = [COARSE.with_group("Sami"), new_attribute("hair").with_group("curly").with_group("straight")]
    assert percents(read("job,White,Sami (%),Curly,Straight\nCook,90,10,30,70", own).target("Cook")) == {
        "ethnicity": {"White": 90, "Sami": 10},
        "hair": {"curly": 30, "straight": 70},
    }


@pytest.mark.parametrize(
    ("text", "answers", "expected"),
    [
        (
            "Zawód;Ogółem;Kobiety\nKoch;500;200",
            {"Kobiety": "female", "Ogółem": "total"},
            {"gender": {"female": 40, "male": 60}},
        ),
        (
            "job,plec,value\nKoch,K,40\nKoch,Z,60",
            {"K": "female", "Z": "gender:male"},
            {"gender": {"female": 40, "male": 60}},
        ),
        ("job,sex,value\nKoch,1,60\nKoch,2,40", {"1": "male", "2": "female"}, {"gender": {"female": 40, "male": 60}}),
        (
            "area,White,Sami,Black\nKoch,500,300,200",
            {"Sami": "other"},
            {"ethnicity": {"White": 50, "other": 30, "Black": 20}},
        ),
        (
            "area,White,Sami,Black\nKoch,500,300,200",
            {"Sami": "ethnicity:Sami"},
            {"ethnicity": {"White": 50, "Sami": 30, "Black": 20}},
        ),
        ("area,White,Asian,Indian\nKoch,500,500,200", {"Indian": "skip"}, {"ethnicity": {"White": 50, "Asian": 50}}),
        (
            "area,White,Asian,Indian\nKoch,600,200,150",
            {"Indian": "Asian"},
            {"ethnicity": {"White": 63.2, "Asian": 36.8}},
        ),
    ],
)
def test_what_is_unclear_is_asked_and_not_guessed(read, text, answers, expected):
    with pytest.raises(UnclearTable):
        read(text)
    assert percents(read(text, **answers).target("Koch")) == expected


@pytest.mark.parametrize("cell", ["", "#REF!", "about 700", "inf"])
def test_a_damaged_figure_never_hands_its_share_to_the_others(read, cell):
    with pytest.raises(BadInput, match=r"not a number|publishes no shares"):
        read(f"area,White,Black,Asian\nNod,{cell},200,100").target("Nod")


def test_a_refusal_is_short(read):
    header = ",".join(f"Women {year} {'x' * 300}" for year in range(1700, 2000))
    with pytest.raises(BadInput) as refusal:
        read(f"job,{header}\nCook{',40' * 300}")
    assert len(str(refusal.value)) < 2000


def test_a_target_records_who_published_it_and_when(read):
    target = read("Erwerbstätige 2031\n\nBeruf;Frauen\nKoch;40\nQuelle: Amt für Statistik").target("Koch")
    assert (target.credit, target.year) == ("Amt für Statistik", "2031")
