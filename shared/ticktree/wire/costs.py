"""Costs to and from their message."""

from dataclasses import asdict

from ticktree.costs import Costs
from ticktree.v1 import costs_pb2


def costs_to_proto(costs: Costs) -> costs_pb2.Costs:
    return costs_pb2.Costs(**asdict(costs))


def costs_from_proto(message: costs_pb2.Costs) -> Costs:
    return Costs(**{field.name: value for field, value in message.ListFields()})
