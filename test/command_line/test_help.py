import re

import pytest

from loop_closure_ros.cli.main import COMMANDS, RESEARCH_COMMANDS, main


def test_the_help_lists_the_everyday_commands_and_only_mentions_those_for_research(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    listing, _, epilog = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out).partition("Start with")
    assert set(re.findall(r"^ {4}(\w+)", listing, re.MULTILINE)) == COMMANDS.keys() - set(RESEARCH_COMMANDS)
    assert all(name in epilog for name in RESEARCH_COMMANDS)
