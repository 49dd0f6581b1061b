"""trufflepig as the rest of the runner sees it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import docker
from pydantic import JsonValue

from trufflebench.builds.binaries import pin_binary
from trufflebench.builds.compiler import CargoPackage, Compiled, compile_binary
from trufflebench.builds.revisions import SourceRevision
from trufflebench.record.events import Call
from trufflebench.record.run import ArmRecord
from trufflebench.scoring.replies import Parser
from trufflebench.subjects.adapter import BuildParts, MainAdapter, Requirements
from trufflebench.subjects.options import ArmConfig, BuildConfig
from trufflebench.subjects.trufflepig import baseline_program, bound_command, driver
from trufflebench.subjects.trufflepig.config_files import load_members
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.subjects.trufflepig.inference import Inference
from trufflebench.subjects.trufflepig.models import BASELINE_MODEL, EMBEDDER, RERANKER
from trufflebench.subjects.trufflepig.options import Lanes, TrufflepigArm, TrufflepigOptions
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.pasted import GIVEAWAYS
from trufflebench.subjects.trufflepig.queries import free_text, query_problems, sent_queries
from trufflebench.subjects.trufflepig.readiness import DECLINE_RULES
from trufflebench.subjects.trufflepig.trace import fits_a_trace
from trufflebench.support.documents import json_object
from trufflebench.support.fields import resolve_path

# It uses let-chains, and does not declare a rust-version.
PACKAGE = CargoPackage("trufflepig", oldest_rust="1.88")


class Trufflepig(MainAdapter):
    name = "trufflepig"
    verbs = frozenset({"search", "more", "show", "ctx", "agent"})
    options = TrufflepigOptions
    arm_options = TrufflepigArm
    models = {"embedder": EMBEDDER, "reranker": RERANKER, "baseline": BASELINE_MODEL}
    indexed = INDEXED
    most_corpora = 32
    workspace_state = frozenset({"workspace"})
    daemon_suffix = "serve"
    searches_many_corpora = True
    unproven = None
    decline_rules = DECLINE_RULES
    refusal = (
        "were refused with root_limit (a corpus admits two semantic searches at a time, "
        "so use at most two clients for each corpus that is searched alone)"
    )
    usage = bound_command.USAGE
    other_names = (bound_command.WRAPPER,)

    corpora_in = staticmethod(load_members)
    install = staticmethod(driver.install)
    queries = staticmethod(sent_queries)
    query_problems = staticmethod(query_problems)
    is_search = staticmethod(bound_command.is_search)
    giveaways = GIVEAWAYS

    def arm_problems(self, arm: ArmConfig, build: BuildConfig, config_path: Path) -> Iterable[str]:
        assert isinstance(arm, TrufflepigArm)
        return arm.problems()

    def parts(self, build: BuildConfig, config_path: Path) -> BuildParts:
        binary = None
        if build.baseline:
            binary = pin_binary(baseline_program.pack(build.baseline), "baseline")
        elif build.binary:
            binary = pin_binary(resolve_path(build.binary, config_path), self.name)

        def compiled(client: docker.DockerClient, revision: SourceRevision, base: str) -> Compiled:
            return compile_binary(client, PACKAGE, revision, build.features, base)

        return BuildParts(binary, compiled)

    def requirements(
        self, arm: ArmConfig, build: BuildConfig | None, config_path: Path
    ) -> Requirements:
        assert isinstance(arm, TrufflepigArm)
        return Inference(arm, build, config_path)

    def query_key(self, query: str) -> str:
        """It keeps a vector for each text, whatever the filters and the corpus."""
        return free_text(query) or query

    def searches_at_once(self, arm: ArmConfig) -> int | None:
        return 2 if isinstance(arm, TrufflepigArm) and arm.has_lanes else None

    def index_key(self, arm: ArmRecord) -> JsonValue:
        key: JsonValue = None
        if arm.semantic:
            key = [arm.provider, arm.models["model_dir"], dict(arm.settings)]
        return [key, dict(arm.search.env)] if arm.search.env else key

    def parser(
        self, arm: ArmRecord, roots: Mapping[str, str], *, must_name_root: bool = False
    ) -> Parser:
        return ReplyParser(roots, Lanes.of(arm), must_name_root)

    def trace_response(self, call: Call) -> dict[str, Any]:
        response = json_object(call.stdout) or {}
        return response if fits_a_trace({"operation": call.operation, "response": response}) else {}
