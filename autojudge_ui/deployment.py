"""Deployments that are stored in users' Prefect servers name `autojudge_ui.deployment.firing_flow`."""

from autojudge_flows.schedule.flow import firing_flow

__all__ = ["firing_flow"]
