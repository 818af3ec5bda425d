import gzip
import random
import zlib

import brotli
import pytest

from burnguard.proxy import decoding
from burnguard.proxy.decoding import decoder, zstd

PLAIN = random.Random(0).randbytes(2000) + bytes(3 << 20) + b"end"
ENCODERS = [
    ("", lambda data: data),
    ("identity", lambda data: data),
    ("GZIP", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=4)),
    ("zstd", lambda data: zstd.compress(data[:9]) + zstd.compress(data[9:])),
    ("gzip, zstd", lambda data: zstd.compress(gzip.compress(data))),
]


@pytest.mark.parametrize(("name", "encode"), ENCODERS)
@pytest.mark.parametrize("pieces", [1, 3, 5000])
def test_a_body_decodes_however_it_splits(name, encode, pieces):
    data, decode = encode(PLAIN), decoder(name)
    step = len(data) // pieces + 1
    assert b"".join(part for at in range(0, len(data), step) for part in decode(data[at : at + step])) == PLAIN


@pytest.mark.parametrize(("name", "encode"), ENCODERS[2:])
def test_a_body_that_expands_too_far_is_given_up_in_small_pieces(name, encode, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_EXPANSION", 8 << 20)
    sizes = []
    with pytest.raises(ValueError, match="expands"):
        sizes.extend(map(len, decoder(name)(encode(bytes(12 << 20)))))
    assert max(sizes) < 3 << 20
