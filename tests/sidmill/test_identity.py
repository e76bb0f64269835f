import pytest

from sidmill.identity import Listing, is_same_product

GTIN, OTHER_GTIN = "4006381333931", "036000291452"
PHONE = "Samsung Galaxy S21 Smartphone 128GB Black"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Listing(PHONE), Listing(PHONE.upper())),
        (Listing(PHONE), Listing(f"NEW {PHONE} - free shipping, 2 year warranty")),
        (Listing(PHONE), Listing("Smartphone Samsung Galxy S21, 128 GB")),
        (Listing(PHONE), Listing(PHONE.replace("Black", "White"))),
        (Listing(f"{PHONE} 20% off"), Listing(f"{PHONE} 30% off")),
        (Listing("Portable SSD 1TB"), Listing("Portable SSD 1000 GB")),
        (Listing("Ketle"), Listing("Kettle")),
        (Listing("淡水珍珠项链正品纯珍珠项链"), Listing("【包邮】淡水珍珠项链正品纯珍珠项链")),
        (Listing(PHONE), Listing(PHONE, brand="Samsung", gtin=GTIN, mpn="SM-G991")),
        (Listing(PHONE, brand="HP"), Listing(PHONE, brand="Hewlett-Packard")),
        (Listing(PHONE, gtin=OTHER_GTIN), Listing(PHONE, gtin=f"0{OTHER_GTIN}")),
        (Listing(PHONE, gtin="4006381333930"), Listing(PHONE, gtin=GTIN)),
        (Listing(PHONE, gtin=GTIN), Listing("Смартфон Самсунг Galaxy S21 чёрный", gtin=GTIN)),
    ],
)
def test_a_small_edit_leaves_the_product(before, after):
    assert is_same_product(before, after, 0.7)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Listing(PHONE), Listing("Garden hose 20 m")),
        (Listing(PHONE), Listing(PHONE.replace("128GB", "256GB"))),
        (Listing(PHONE), Listing(PHONE.replace("S21", "S22"))),
        (Listing("Samsung Galaxy Buds"), Listing("Samsung Galaxy Watch")),
        (Listing("淡水珍珠项链"), Listing("夏季舞蹈鞋女式")),
        (Listing(PHONE, gtin=GTIN), Listing(PHONE, gtin=OTHER_GTIN)),
        (Listing(PHONE, mpn="A-1"), Listing(PHONE, mpn="B-2")),
        (Listing("Sony Smart LED TV 55 inch", brand="Sony"), Listing("Philips Smart LED TV 55 inch", brand="Philips")),
        (Listing(PHONE, gtin=GTIN), Listing("Garden hose 20 m", gtin=GTIN)),
    ],
)
def test_a_listing_can_become_another_product(before, after):
    assert not is_same_product(before, after, 0.7)
