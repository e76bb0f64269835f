"""Starts a local Spark's Python workers on the pyspark that is installed, in place of Spark's zipped copy.

A worker reads the index of a zip again before each task, once for every package that it has imported from it.
"""

import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    for entry in set(sys.path_importer_cache) - set(sys.path):
        del sys.path_importer_cache[entry]

    from pyspark.daemon import manager

    manager()
