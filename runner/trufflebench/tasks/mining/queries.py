"""A commit's subject as a query."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

from trufflebench.tasks.mining.reasons import DroppedError, Reason

FEWEST_WORDS = 3

_REFERENCE = re.compile(
    r"https?://[!-~]+|[(\[]?(?:(?:close|fixe|resolve|ref)s?:? )?[\w/-]*#\d[\d/]*[)\]]?"
    r"|\bgh-\d+:?|\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b|^\[[A-Z]{2,}-\d+\]"
    r"|\[(?:skip ci|ci skip)\]",
    re.IGNORECASE | re.ASCII,
)
_CONVENTIONAL_TYPE = re.compile(r"^(?:fix|feat|perf)(?:\((?P<scope>[^)]*)\))?!?:", re.IGNORECASE)
_UPKEEP_AREAS = (
    r"(?:chore|ci|build|deps|docs?|style|tests?|examples?|bench(?:es)?|types?|typings?|lint|maint"
    r"|release|readme)"
)
_UPKEEP_PATTERNS = (
    # By a prefix.
    rf"^(?:{_UPKEEP_AREAS}(?:\(.*?\)|,[\w, ]+)?!?:|\w+\({_UPKEEP_AREAS}\)|\[{_UPKEEP_AREAS}\])",
    r"^(?-i:DOC|TST|MAINT|MNT|STY|BLD|TYP)\b|^(?:fixup|squash)!",
    # By the verb.
    r"^(?:\S+: )?(?:revert|merge (?:branch|pull|remote|commit)|bump|prepare (?:for|to|\S+ v?\d)|wip"
    r"|(?:release|start|version)(?: version)? v?\d|renam(?:e|ed|ing)|document|mov(?:e|ed|ing)"
    r"|inline|extract|simplif\w+|reorganize|restructure|tidy|deduplicate)\b",
    # Prose.
    r"\b(?:typos?|spelling|misspel\w+|grammar|wording|changelog|readme|docs|documentation"
    r"|docstrings?|copyright|(?:fix|update|improve|add|clarify)\w* comments?)\b",
    # Formatters, linters and compilers.
    r"\b(?:rustfmt|gofmt|prettier|reformat\w*|clippy|\w*lint(?:s|ers?|ing)?|flake8|ruff|noqa|mypy"
    r"|pyright|pyupgrade|codeql|coverity|cod(?:e|ing) style|(?:fix|silence|suppress)\w*"
    r"(?: \S+){0,4} warnings?"
    r"|(?:compiler?|compilation|build) (?:warning|error|failure)s?"
    r"|fix\w* (?:the )?(?:build|compilation))\b",
    # Type hints.
    r"\b(?:typings?|typevar|type[ -]?(?:hint|annotation|definition|signature|check(?:er|ing|ed))s?"
    r"|annotated?|return types?|type:? ignored?"
    r"|(?:fix|improve)\w* (?:annotation|type)s? (?:for|of|in))\b",
    # Tests and CI.
    r"\b(?:ci|flaky|(?:(?:fix|add|update)\w*(?: \S+)?|in|from) tests?$)\b|\b(?-i:Test[A-Z]|test_)",
    # Dependencies, and the same thing said another way.
    r"\b(?:msrv|(?:transitive|dev)[ -]dependenc\w+"
    r"|(?:update|upgrade)d? (?:\S+ )?to (?:\S+ )?v?\d\S*"
    r"|clean ?ups?|refactor\w*|moderniz\w+|dead code|unused|unnecessary|redundant|readability"
    r"|code quality|where (?:applicable|possible|suitable|appropriate))\b",
    "重构|重構|文档|注释|註釋|错别字|錯別字|拼写|发布|发版|回滚|单元测试|测试用例|代码格式|代码风格",
    "リファクタ|ドキュメント|コメント(?:修正|追加|を)|誤字|タイポ|リリース|テストを?(?:追加|修正)",
)
# ASCII, so that an English word ends where a Chinese or Japanese one begins.
_UPKEEP = re.compile("|".join(_UPKEEP_PATTERNS), re.IGNORECASE | re.ASCII)
_FAULT = re.compile(
    r"(?i)\b(?:fix|bug|crash|leak|race|panic|deadlock|remov|drop|don.?t|not\b)|修复|修正"
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a add added an and another are as at be better bug by change changed code comment do
        error feedback few file fix fixed fixe for from improve improved in into is issue it make
        minor misc more new not now of on or problem remove removed review small some stuff that
        the thing this to tweak up update updated use various when with work
        address again also bit case clarify correct correctly edge little logic
        mistake nicer nit other pr properly regression simple so suggestion
        avoid optimize performance possible potential prevent""",
    )
)
# Chinese and Japanese have no spaces. Most of their words are two Han characters or a run of
# katakana, and hiragana is mostly grammar.
_UNSPACED_WORD = re.compile("([㐀-鿿]{1,2}|[ァ-ヺー]+)|[ぁ-ゟ]+")
_UNSPACED_FILLER = re.compile(
    "修复|修復|修正|修改|更新|优化|優化|调整|添加|增加|新增|删除|完善|解决|支持|一些|一个|部分|若干"
    "|问题|問題|错误|錯誤|代码|功能|逻辑|细节|追加|変更|削除|改善|対応|調整|不具合|軽微|バグ|エラー"
    "|コード|レビュー|指摘|的|了|在|和|时"
)
# Such a file goes by the name of its directory.
_ENTRY_POINTS = frozenset({"__init__", "index", "lib", "main", "mod"})


def query_of(subject: str) -> str:
    subject = subject.replace("\N{FULLWIDTH COLON}", ": ")
    if _UPKEEP.search(subject):
        raise DroppedError(Reason.UPKEEP)
    text = _CONVENTIONAL_TYPE.sub(lambda it: f"{it['scope']}:" if it["scope"] else "", subject)
    text = _REFERENCE.sub(" ", text).replace("`", "")
    # A search tool may read a word with a colon as a filter, and a leading dash as a flag.
    text = re.sub(r"(?<!:):(?!:)", " ", "".join(c if c.isprintable() else " " for c in text))
    query = " ".join(text.split()).strip("-.,; ")
    if len(telling_words(query)) < FEWEST_WORDS:
        raise DroppedError(Reason.VAGUE)
    return query


def tells_of_a_fault(query: str) -> bool:
    return _FAULT.search(query) is not None


def telling_words(query: str) -> frozenset[str]:
    words = _words(_UNSPACED_FILLER.sub(" ", query))
    singular = (word.removesuffix("s") for word in words if word not in _FILLER)
    return frozenset(word for word in singular if word and not word.isdigit()) - _FILLER


def names_a_file(query: str, paths: Iterable[str]) -> bool:
    """Whether a file's name is in the query, however spelled: `JoinSet` names join_set.rs."""
    words = _words(query)
    phrases = {"".join(words[i : i + n]) for i in range(len(words)) for n in range(1, 7)}
    for path in map(PurePosixPath, paths):
        names = (path.name, path.parent.name if path.stem in _ENTRY_POINTS else path.stem)
        if phrases & {"".join(_words(name)) for name in names}:
            return True
    return False


def _words(text: str) -> list[str]:
    text = _UNSPACED_WORD.sub(r" \1 ", unicodedata.normalize("NFKC", text))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
