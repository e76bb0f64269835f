"""Detects a text file's encoding."""

import codecs

import chardet

from udfs.files.rows import wrong_encoding

# Detection chooses among the encodings that spreadsheets and shops' back ends save. If it had all code pages to choose
# from, a few accented letters would point to the wrong one.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "koi8-r"),
    *(
        "cp1250",
        "cp1251",
        "cp1252",
        "cp1253",
        "cp1254",
        "cp1255",
        "cp1256",
        "cp874",
        "cp932",
        "cp949",
        "gb18030",
        "big5",
    ),
)


def encoding_of(sample: bytes) -> str:
    found = chardet.detect(
        sample, include_encodings=ENCODINGS, max_bytes=len(sample) + 1, compat_names=False, no_match_encoding="utf-8"
    )["encoding"]
    encoding = "utf-8" if found in (None, "ascii") else codecs.lookup(found).name
    # One stray byte must not turn every other letter of a UTF-8 file into two wrong ones.
    as_utf8 = sample.decode(errors="replace")
    broken = as_utf8.count("\ufffd")
    if not encoding.startswith("utf") and len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 2 * broken:
        raise wrong_encoding("utf-8")
    return encoding
