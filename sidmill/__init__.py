"""The library for GPU and serving machines. It needs no Spark and no Java."""

__version__ = "0.2.0"
