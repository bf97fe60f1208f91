"""The production overlay's Redis members, started by their own scripts."""

import shutil

import pytest

from tests.deploy.members import NAMES, Members
from tests.harness import eventually


@pytest.fixture
def members(secrets, tmp_path):
    shutil.copytree(secrets, tmp_path / "secrets")
    with Members(tmp_path / "secrets", tmp_path) as members:
        members.start(*NAMES)
        assert members.settle() == "redis-0"
        members.ask("redis-0", "SET", "model", "trained")
        eventually(lambda: models(members) == ["trained"] * 3)
        yield members


def models(members):
    return [members.ask(name, "GET", "model") for name in NAMES]


def test_a_primary_that_lost_its_volume_does_not_wipe_the_others(members):
    members.kill("redis-0")
    shutil.rmtree(members.volumes / "redis-0")
    members.start("redis-0")
    assert members.settle() != "redis-0"
    assert models(members) == ["trained"] * 3


def test_after_a_failover_and_a_full_stop_with_a_new_password_the_last_primary_leads(members):
    members.kill("redis-0")
    successor = members.settle()
    members.ask(successor, "SET", "model", "retrained")
    members.kill("redis-1", "redis-2")
    (members.secrets / "redis.password").write_text("another-password")
    members.start(*NAMES)
    assert members.settle() != "redis-0"
    assert models(members) == ["retrained"] * 3
