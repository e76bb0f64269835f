import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.files.fields import named_parts
from jobs.files.layout import delimited_layout, json_lines_layout
from sidmill.errors import InputError

PARTS = named_parts(["item_id", "title"], ["price"])
CLEAN = [["007", "Kettle, 1.7 L", "9.5"], ["008", 'TV 32"', ""]]


def parse(text, find_layout=delimited_layout):
    return list(find_layout(text, PARTS, "f").rows(io.StringIO(text, newline="")))


@pytest.mark.parametrize(
    "text",
    [
        'item_id,title,price\n007,"Kettle, 1.7 L",9.5\n008,"TV 32""",\n',
        'Item ID;TITLE;Price\r\n007;Kettle, 1.7 L;9.5\r\n\r\n;;\r\n008;TV 32";',
        'Our catalog, March\n\nprice\tnote\ttitle\titemId\n9.5\t\tKettle, 1.7 L\t007\n\tx\tTV 32"\t008\n',
        'sep=|\ritem_id|title|price||\r007|Kettle, 1.7 L|9.5\r008|TV 32"|||\r',
        'item_id,title,price\n007,"Kettle, 1.7 L",9.5,\nitem_id,title,price\n008,"TV 32\\"",,\n',
        'item_id, title, price\n"007", "Kettle, 1.7 L", "9.5"\n"008", "TV 32"", ""\n',
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(text):
    assert [(row.problem, row.cells) for row in parse(text)] == [(None, cells) for cells in CLEAN]


cell = st.text('ab ,;\t"\né中', max_size=8).map(str.strip)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_reads_back(rows, separator):
    written = [[f"id{n}", title, price, *"wxyz"] for n, (title, price) in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["item_id", "title", "price", *"abcd"], *written])
    assert [(row.problem, row.cells) for row in parse(text.getvalue())] == [(None, row[:3]) for row in written]


def test_an_unclosed_quote_swallows_no_row():
    rows = parse('item_id,title,price\n1,"Big TV,5\n2,Kettle,6\n3,"Pan, red",7\n')
    assert [(row.line, row.cells[1]) for row in rows] == [(2, '"Big TV'), (3, "Kettle"), (4, "Pan, red")]


def test_two_stray_quotes_that_pair_up_are_not_read_as_one_row():
    text = 'item_id,title,price\n1,"Big TV,5\n2,Kettle,6\n3,TV 32",7\n'
    assert [(row.cells[0], row.problem) for row in parse(text)] == [(n, "stray_quote") for n in "123"]
    assert [(row.cells[0], row.problem) for row in parse(text.replace(",", "\t"))] == [(n, None) for n in "123"]


def test_a_row_of_the_wrong_width_is_rejected_with_a_guess_from_each_end():
    _, row = parse("title,price,item_id\nPan,5,a\nKettle, red,6,b\n")
    assert (row.line, row.problem, row.cells[0], row.realigned[0]) == (3, "wrong_number_of_cells", "6", "b")


def test_json_lines_tell_a_missing_key_from_a_null_and_keep_the_id_of_a_broken_line():
    text = '{"Item_ID": 7.0, "title": null}\n\n{"item_id": "8", "title": "Pa\n[1]\n'
    text += '{"item_id": 9, "title": ["é"], "price": 1.5}'
    assert [(row.line, row.problem, row.cells) for row in parse(text, json_lines_layout)] == [
        (1, None, ["7", "", None]),
        (3, "bad_json", ["8", None, None]),
        (4, "bad_json", [None, None, None]),
        (5, None, ["9", '["é"]', "1.5"]),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Report\nsku;name\n1;Pan\n", "no column item_id. Its columns are: sku, name"),
        ("item_id,title,title\n1,a,b\n", "2 columns called title"),
        ("\n \n", "is empty"),
    ],
)
def test_an_unusable_header_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)
