"""The README and the pages under docs/ say only what the code does."""

import ast
import os
import re
import shlex
import sqlite3
from contextlib import closing, suppress
from fnmatch import filter as matching
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
from support.scenes import small

from loop_closure_ros.cli.main import main, make_parser
from loop_closure_ros.maps.schema import SINCE_FORMAT_1, SINCE_FORMAT_2
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import declaration_of, values
from loop_closure_ros.parameters.loading import find_file, load_config
from loop_closure_ros.recordings.bags.writer import write_bag

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "loop_closure_ros"
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PARAMETERS = list(values(Config()))
GROUPS = {name.partition(".")[0] for name in PARAMETERS if "." in name}
FILE_SUFFIXES = (".csv", ".g2o", ".db", ".yaml", ".py", ".md", ".npz", ".txt", ".png", ".json")
SHELL_OPERATORS = {"&", "&&", "|", "||", ";", ">", ">>", "2>"}
OFFLINE = ("simulate", "run", "evaluate", "map", "doctor")

each_page = pytest.mark.parametrize("page", PAGES)


def blocks(page, *languages):
    return [code for language, code in FENCED.findall(PAGES[page]) if language in languages]


def prose(page):
    return FENCED.sub("", PAGES[page])


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(script):
    """The arguments of each `loop-closure` in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line.replace("; ", " ; "), comments=True) if "loop-closure" in line else []
        for index, word in enumerate(words):
            if word.rpartition("/")[2] == "loop-closure":
                yield list(takewhile(lambda word: word not in SHELL_OPERATORS, words[index + 1 :]))


def parsed(arguments):
    return make_parser(arguments[0]).parse_args(arguments)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_command_lines_parse_and_set_valid_parameters(page):
    for arguments in (each for script in blocks(page, "sh", "bash") for each in commands(script)):
        given = vars(parsed(arguments))
        for file in given.get("config", []):
            assert file.endswith(".yaml") or "$" in file or find_file(file)
        for override in given.get("param", []):
            name, _, value = override.partition(":=")
            assert "$" in name or (declaration_of(Config(), name) if "$" in value else load_config([], [override]))


@each_page
def test_commands_and_options_in_the_text_exist(page, capsys):
    for span in [*spans(page), *blocks(page, "text")]:
        if found := re.match(r"loop-closure ([a-z]+)(?: (info|export|reindex|fetch|list)\b)?", span):
            with pytest.raises(SystemExit, match="0"):
                main([*filter(None, found.groups()), "--help"])
            options = re.findall(r"(?<![\w-])--?[a-z][\w-]*", span.splitlines()[0])
            assert set(options) <= set(re.findall(r"--?[a-z][\w-]*", capsys.readouterr().out)), span


@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/map-format.md"])  # Its dotted names are SQL.
def test_parameters_exist(page, tmp_path):
    names = [re.match(r"(?:-p )?([a-z\d_.*]*)(?:$|:)|", span)[1] or "" for span in spans(page)]
    names = [name for name in names if "." in name and name.partition(".")[0] in GROUPS]
    assert [name for name in names if not name.endswith(FILE_SUFFIXES) and not matching(PARAMETERS, name)] == []
    for text in blocks(page, "yaml"):
        if "ros__parameters" in text:
            (tmp_path / "page.yaml").write_text(text)
            load_config([tmp_path / "page.yaml"])


@each_page
def test_relative_links_resolve(page):
    text, broken = re.sub(r"`[^`]+`", "", prose(page)), []
    for link in re.findall(r"(?:\]\(|src=\"|href=\")(?![a-z]+:)([^)\"\s]+)", text):
        file, _, anchor = unquote(link).partition("#")
        target = os.path.normpath(Path(page).parent / file) if file else page
        if not (ROOT / target).exists() or (anchor and target in PAGES and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    write_bag(path := tmp_path_factory.mktemp("docs") / "bag", small().events())
    return path


def runs_on_a_simulation(script):
    """Offline commands alone, which name no file but a recording, and no preset that needs a download."""
    found = list(commands(script))
    if not found or len(found) != len(script.replace("\\\n", " ").splitlines()) or re.search(r"\$|\.\./", script):
        return False
    words = [word for arguments in found for word in arguments]
    return (
        all(arguments[0] in OFFLINE and arguments[1][0] != "-" for arguments in found)
        and not any(
            re.fullmatch(r"--(camera|odometry|matrix|.*-topic)|learned|(backend|features\.\w+):=.*", w) for w in words
        )
        and found[0][0] in ("simulate", "run", "doctor")
    )


def examples(language, wanted):
    """Each block of a page that `wanted` accepts, with the page's name and its number there."""
    found = ((page, k, code) for page in PAGES for k, code in enumerate(blocks(page, language)) if wanted(code))
    return [pytest.param(code, id=f"{page}-{k}") for page, k, code in found]


@pytest.mark.parametrize("script", examples("sh", runs_on_a_simulation))
def test_shell_examples_run(script, bag, tmp_path, monkeypatch):
    """Any recording that an example takes for granted is the simulated one, and any parameter file is empty."""
    monkeypatch.chdir(tmp_path)
    for arguments in commands(script):
        if (recording := vars(parsed(arguments)).get("input")) and not recording.exists():
            recording.symlink_to(bag)
        for option, file in pairwise(arguments):
            if option == "-c" and file.endswith(".yaml"):
                with suppress(FileNotFoundError):  # A preset, by its path in the checkout.
                    Path(file).touch()
        assert main(arguments) == 0, arguments


def stands_alone(code):
    """Whether a Python example defines every name that it uses, and needs neither ROS nor a network's weights."""
    nodes = list(ast.walk(ast.parse(code)))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    bound |= {getattr(node, field, None) for node in nodes for field in ("name", "asname", "arg")}
    return used <= bound | set(__builtins__) and not re.search(r"rclpy|\.msg\b|learned|\.db\b", code)


@pytest.mark.parametrize("code", examples("python", stands_alone))
def test_python_examples_run(code, bag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_bag").symlink_to(bag)
    exec(code, {})
    printed = capsys.readouterr().out
    assert "print(" not in code or (printed and not printed.startswith("0 loops"))


@pytest.mark.parametrize("code", examples("python", lambda code: not stands_alone(code)))
def test_python_fragments_import_what_exists(code):
    for node in ast.parse(code).body:
        if isinstance(node, ast.ImportFrom) and re.match(r"loop_closure_ros(?!\.(msg|srv))", node.module):
            exec(ast.unparse(node), {})


def test_the_first_api_example_has_ten_lines():
    assert len(blocks("docs/python.md", "python")[0].splitlines()) <= 10


@each_page
def test_modules_that_are_named_exist(page):
    paths = [span for span in spans(page) if re.fullmatch(r"(\w+/)+\w+\.py", span)]
    assert [path for path in paths if not any((base / path).exists() for base in (ROOT, PACKAGE))] == []


def test_every_topic_and_service_is_listed():
    sources = "".join(path.read_text(encoding="utf-8") for path in (PACKAGE / "nodes").rglob("*.py"))
    names = re.findall(r'(?:Channel\(|create_service\(\w+, )"([\w/]+)"', sources)
    assert {"constraints", "retract"} <= set(names) <= set(spans("docs/topics.md"))


def test_every_table_and_column_of_a_map_is_described():
    rows = re.findall(r"^\| `(\w+)` \| (`.*?`) \|", PAGES["docs/map-format.md"], re.MULTILINE)
    described = {table: re.findall(r"\w+", columns) for table, columns in rows}
    with closing(sqlite3.connect(":memory:")) as sql:
        sql.executescript(SINCE_FORMAT_1 + SINCE_FORMAT_2)
        tables = sql.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence'")
        for (table,) in tables.fetchall():
            assert described.get(table) == [column[1] for column in sql.execute(f"PRAGMA table_info({table})")], table
