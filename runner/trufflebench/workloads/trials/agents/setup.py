"""The config's agent, checked before any building or any trial."""

import docker

from trufflebench.execution.config import Config
from trufflebench.execution.selection import Selection
from trufflebench.sandbox.container import DockerBackend
from trufflebench.support import progress
from trufflebench.workloads.trials.agents.chat import ChatAgent
from trufflebench.workloads.trials.agents.chat_client import Endpoint
from trufflebench.workloads.trials.agents.command import CommandAgent
from trufflebench.workloads.trials.agents.interface import Agent
from trufflebench.workloads.trials.agents.scripted import ScriptedAgent


def ready_agent(selection: Selection, client: docker.DockerClient | None) -> Agent | None:
    """None if the config has no trials, or if a problem was noted."""
    config = selection.config
    if "trials" not in config.workloads:
        return None
    if selection.request.sandbox != "docker":
        message = (
            "trials need the Docker sandbox, since on the bare host an agent could read the "
            "labels. Leave out --sandbox local."
        )
        selection.problems.add(selection.path, "workloads", message)
    elif config.agent and client:
        with selection.problems.blaming(selection.path, "agent"):
            agent = _agent(config, client)
            with progress.step(f"Checking the {agent.record.label}"):
                agent.check()
            return agent
    return None


def _agent(config: Config, client: docker.DockerClient) -> Agent:
    agent = config.agent
    assert agent
    if agent.kind == "scripted":
        return ScriptedAgent()
    if agent.kind == "command":
        return CommandAgent(agent, config.container, DockerBackend(client))
    fields = agent.model_dump(
        include={"base_url", "model", "api_key_variable", "parameters", "retries"}
    )
    return ChatAgent(Endpoint(**fields), config.trials.maximum_turns)
