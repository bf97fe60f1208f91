import pytest

from predictor_service.store.redis.topology import Topology
from ticktree.errors import InvalidInput


@pytest.mark.parametrize(
    "url",
    [
        "http://:12345@127.0.0.1",
        "redis://:12345@127.0.0.1:port",
        "redis://:12345@127.0.0.1?no_such_option=1",
        "redis://:12345/abc@127.0.0.1",
        "redis://:12345#abc@127.0.0.1",
        "redis://:12345?abc@127.0.0.1",
        "redis+sentinel://:12345/abc@127.0.0.1/main",
        "redis+sentinel://:12345@127.0.0.1",
        "redis+cluster://:12345/abc@127.0.0.1",
        "redis+cluster://:12345/a/b@127.0.0.1",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(InvalidInput, match="URL") as refusal:
        Topology(url, None, None)
    assert "12345" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("redis://user:a%2Fb%40@127.0.0.1:7000/2", "127.0.0.1:7000"),
        ("rediss://127.0.0.1", "127.0.0.1:6379"),
        ("unix://:secret@/run/redis.sock", "/run/redis.sock"),
    ],
)
def test_an_address_holds_no_password(url, address):
    assert Topology(url, None, None).only_primary.address == address
