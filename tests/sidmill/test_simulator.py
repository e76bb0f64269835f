from collections import Counter

from sidmill.simulator import simulate


def test_a_seed_fixes_the_marketplace():
    assert simulate(30, seed=1).to_files() == simulate(30, seed=1).to_files() != simulate(30, seed=2).to_files()


def test_products_have_noisy_offers_and_queries_that_name_them():
    market = simulate(100)
    ids = {offer.item_id for offer in market.offers}
    assert len(ids) == len(market.offers)
    assert {offer.product_id for offer in market.offers} == {product.product_id for product in market.products}
    titles_per_product = Counter(product for product, _ in {(o.product_id, o.title) for o in market.offers})
    assert sum(count > 1 for count in titles_per_product.values()) > 50
    assert {label.item_id for label in market.labels} == ids
    assert b"product_id" not in market.to_files()["catalog.csv"]
