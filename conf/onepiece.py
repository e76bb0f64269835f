"""The settings of OnePiece's tables."""

from typing import Annotated

from pydantic import Field

from sidmill.settings import Section, Unstored


class ContextSettings(Section):
    lookback_days: int = Field(30, ge=1, le=366)
    """How far back history, anchors and a query's popularity reach."""
    attribution_days: int = Field(1, ge=1, le=30)
    """An event is credited to a request only within this long after it."""
    session_minutes: int = Field(30, ge=0, le=1_440)
    """With no request ids, a user's events for one query are one request until a longer pause."""
    history_length: int = Field(50, ge=1, le=1_000)
    """The most clicks, carts and orders in a history: the newest."""
    anchors: int = Field(10, ge=1, le=200)
    """The number of items in each of a query's three anchor groups."""
    group_size: int = Field(12, ge=1, le=200)
    """The number of candidates in one ranking row."""
    max_request_items: int = Field(240, ge=1)
    """A larger request keeps the items that got furthest down the funnel."""
    negatives: int = Field(6, ge=1, le=100)
    """The number of negatives of each kind: never shown or from the catalog, and from a clicked item's category."""
    test_days: int = Field(1, ge=0)
    """How many of the last final days are the `test` split."""
    validation_days: int = Field(0, ge=0)
    """How many days before those are the `validation` split."""
    export_days: Annotated[int, Unstored.MACHINE] = Field(90, ge=1)
    """`export onepiece` takes at most this many of the newest training days."""
    seed: int = Field(0, ge=0, lt=2**30)
    """The seed of the groups and the negatives."""
