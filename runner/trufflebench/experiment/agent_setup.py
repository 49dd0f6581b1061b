"""The config's agent, checked before any building or any trial."""

import docker

from trufflebench import progress
from trufflebench.agents.chat import ChatAgent
from trufflebench.agents.chat_client import Endpoint
from trufflebench.agents.command import CommandAgent
from trufflebench.agents.interface import Agent
from trufflebench.agents.scripted import ScriptedAgent
from trufflebench.experiment.selection import Selection
from trufflebench.formats.config import Config
from trufflebench.sandbox.container import DockerBackend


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
