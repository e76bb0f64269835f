"""Which of a user's attributes are taken without being mapped."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

# Each of these is shared by many people, and says nothing of who someone is.
COARSE_ATTRIBUTES = (
    *("age", "age_band", "age_bucket", "age_group", "age_range", "agegroup", "gender", "sex"),
    *("city_tier", "country", "country_code", "market", "province", "region", "state"),
    *("currency", "language", "locale", "time_zone", "timezone"),
    *("device", "device_type", "os", "platform"),
    *("customer_segment", "loyalty_tier", "membership", "segment", "tier"),
)


def wanted_attributes(ads: DataFrame) -> list[str]:
    """Return the coarse attributes, and those that a current ad targets."""
    targeted = ads.where(F.isnull("valid_to")).select(F.explode(F.map_keys("targeting"))).distinct().collect()
    return sorted({*COARSE_ATTRIBUTES, *(row[0] for row in targeted)})


def only(attributes: Column, names: list[str]) -> Column:
    return F.map_filter(attributes, lambda name, _: name.isin(names))
