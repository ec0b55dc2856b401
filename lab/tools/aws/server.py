"""Runs moto's server, with one answer corrected to what AWS gives."""

from collections.abc import Iterable

from moto.elbv2.exceptions import TargetGroupNotFoundError
from moto.elbv2.models import ELBv2Backend
from moto.server import main

original = ELBv2Backend.describe_target_groups


def describe_target_groups(
    self: object, load_balancer_arn: str | None, target_group_arns: list[str], names: list[str] | None
) -> Iterable[object]:
    """A new load balancer has no target groups. AWS lists none, and the provider counts on that, but moto fails."""
    try:
        return list(original(self, load_balancer_arn, target_group_arns, names))
    except TargetGroupNotFoundError:
        if load_balancer_arn:
            return []
        raise


ELBv2Backend.describe_target_groups = describe_target_groups
main()
