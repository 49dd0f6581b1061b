"""The agent that a config describes."""

from trufflebench.sandbox.container import DockerBackend
from trufflebench.sandbox.interface import ContainerConfig
from trufflebench.workloads.trials.agents.chat import ChatAgent
from trufflebench.workloads.trials.agents.chat_client import Endpoint
from trufflebench.workloads.trials.agents.command import CommandAgent
from trufflebench.workloads.trials.agents.interface import Agent
from trufflebench.workloads.trials.agents.program import own_program, recipe_program
from trufflebench.workloads.trials.agents.scripted import ScriptedAgent
from trufflebench.workloads.trials.options import TrialsOptions


def make_agent(options: TrialsOptions, backend: DockerBackend, container: ContainerConfig) -> Agent:
    agent = options.agent
    assert agent
    if agent.kind == "scripted":
        return ScriptedAgent()
    if agent.kind == "command":
        return CommandAgent(agent, own_program(agent, backend.client), container, backend)
    if agent.kind != "chat":
        program = recipe_program(agent, backend.client, container.base_image)
        return CommandAgent(agent, program, container, backend)
    fields = agent.model_dump(
        include={"base_url", "model", "api_key_variable", "parameters", "retries"}
    )
    return ChatAgent(Endpoint(**fields), options.trials.maximum_turns, agent.prices)
