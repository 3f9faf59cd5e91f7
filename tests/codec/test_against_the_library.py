"""The compiled codec and the protobuf library, on seeded messages of every kind."""

import random

import pytest

from fuzz.choices import Choices
from fuzz.targets.codec import KINDS, compare
from quotad.codec.messages import recode

pytestmark = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.DESCRIPTOR.full_name)


def samples(kind, count):
    chance = random.Random(kind.DESCRIPTOR.full_name)
    return chance, [Choices(chance.randbytes(300)).fill(kind()) for _ in range(count)]


def test_a_message_comes_back_equal_and_no_larger(kind):
    for message in samples(kind, 40)[1]:
        recoded = recode(kind.DESCRIPTOR.full_name, message.SerializeToString())
        assert (kind.FromString(recoded), len(recoded)) == (message, message.ByteSize())


def test_messages_laid_end_to_end_merge_as_in_the_library(kind):
    chance, messages = samples(kind, 20)
    for _ in range(20):
        compare(kind, b"".join(each.SerializeToString(deterministic=True) for each in chance.sample(messages, 3)))


def test_damage_is_refused_or_read_as_in_the_library(kind):
    chance, messages = samples(kind, 20)
    for message in messages * 10:
        encoded = bytearray(message.SerializeToString(deterministic=True))
        at = chance.randrange(len(encoded) + 1)
        encoded[at : at + chance.choice([0, 1, 1, 1000])] = chance.randbytes(chance.randrange(3))
        compare(kind, bytes(encoded))
