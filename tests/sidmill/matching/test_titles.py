import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidmill.matching.keys import gtin_key, mpn_key
from sidmill.matching.titles import kind_of, pieces_of, read_title
from sidmill.matching.units import MARK, UNITS


@pytest.mark.parametrize(
    "spellings",
    [
        ["SSD 1TB", "ssd 1 TB", "SSD 1000 GB", "SSD 1024gb", "SSD 1,000GB", "ＳＳＤ １ＴＢ", "SSD 1 ТБ"],
        ["Cola 1.5L", "Cola 1,5 l", "Cola 1500ml", "cola 150 cl", "Cola 1,5л", "Cola 1500毫升"],
        ["Pens 6-pack", "Pens pack of 6", "Pens 6 pcs", "Pens 6er Pack", "Pens 6 шт", "Pens 6支"],
        ['TV 55"', "TV 55 inch", "TV 55-Inch", "TV 55 Zoll", "TV 55″"],
        ["Denon DCM-390", "DENON dcm390", "Denon® DCM.390"],
        ["Café &amp; crème", "cafe creme"],
    ],
)
def test_spellings_of_one_thing_give_the_same_terms(spellings):
    assert len({read_title(title).terms for title in spellings}) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Trail Tee Red, Size M", "Trail Tee navy XL"),
        ("Runner shoe black EU 42", "Runner shoe white EU 44.5"),
        ("Phone 12 64GB Space Grey", "Phone 12 64GB Rose Gold"),
        ("Футболка Север красная размер 48", "Футболка Север чёрная размер 50"),
        ("纯棉短袖衬衫 黑色 XL码", "纯棉短袖衬衫 白色 M码"),
    ],
)
def test_sizes_and_colours_are_set_aside(one, other):
    assert read_title(one).terms == read_title(other).terms
    assert read_title(one).variant != read_title(other).variant


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("iPhone XS", "iPhone"),
        ("Galaxy S8+", "Galaxy S8"),
        ("Ink cartridge 61 black", "Ink cartridge 61 yellow"),
        ("Shampoo size 250 ml", "Shampoo size 500 ml"),
        ("Cola 6 x 330ml", "Cola 12 x 330ml"),
        ("Red", "Blue"),
    ],
)
def test_what_names_another_product_is_kept(one, other):
    assert read_title(one).terms != read_title(other).terms


def test_text_without_spaces_becomes_pairs_of_characters():
    assert read_title("小米手机Pro12").terms.split() == ["小米", "米手", "手机", "pro12"]


@given(st.text() | st.text("0123456789.,=＝≠-/+ x\"'glm包色码"))
def test_any_text_gives_distinct_terms_with_known_units(text):
    terms = read_title(text).terms.split()
    assert len(set(terms)) == len(terms)
    for term in terms:
        assert term in pieces_of(term)
        assert MARK not in term or (kind_of(term).name == "QUANTITY" and term.partition(MARK)[2] in UNITS)


def test_a_barcode_has_one_key_at_any_length():
    assert {gtin_key(code, "shop") for code in ("036000291452", "0036000291452", "36000291452")} == {"00036000291452"}


@pytest.mark.parametrize("code", [None, "n/a", "036000291453", "0000000000000", "1111111111116", "1234567890128"])
def test_invalid_and_filler_barcodes_are_no_keys(code):
    assert gtin_key(code, "shop") is None


@pytest.mark.parametrize("code", ["2001234567893", "0212345678909", "0412345678903"])
def test_an_in_store_barcode_holds_only_in_its_shop(code):
    assert None is not gtin_key(code, "one") != gtin_key(code, "other")


def test_a_part_number_needs_a_brand_and_a_digit():
    assert None is not mpn_key("ACME", "kx-200") == mpn_key("Acme", "KX 200") != mpn_key("Other", "KX200")
    assert {mpn_key(None, "KX200"), mpn_key("Acme", "Does not apply"), mpn_key("Acme", "0000")} == {None}
