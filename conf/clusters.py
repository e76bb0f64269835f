from conf.section import Section


class ClustersSettings(Section):
    one_offer_per_seller: bool = False
    """Keep two offers of one seller out of one cluster. Wrong wherever sellers repeat a listing."""
