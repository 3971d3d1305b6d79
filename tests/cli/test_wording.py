"""What a newcomer meets first: the help, a misplaced option, and a narrow terminal."""

import pytest

from herdsim.cli.console import fold
from support.command import herdsim_command


def test_the_help_describes_each_command_in_full():
    assert "..." not in herdsim_command("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("command", ["run", "compile", "sweep"])
def test_a_script_s_option_without_the_dashes_gets_the_way_to_write_it(command):
    done = herdsim_command(command, "gemm", "--tile-m", "32")
    assert done.exit_code == 2
    assert f"herdsim {command} PROGRAM -- --tile-m" in done.stderr


def test_a_command_without_a_script_does_not_speak_of_one():
    assert "script" not in herdsim_command("devices", "--tile-m").stderr


def test_a_last_column_continues_under_itself():
    assert fold("short\nrefused  16  " + "word " * 9 + "end", 45).split("\n") == [
        "short",
        "refused  16  word word word word word word",
        "             word word word end",
    ]


def test_a_last_column_without_room_moves_to_the_next_line():
    assert fold("x" * 30 + "  a few more words", 40) == "x" * 30 + "\n    a few more words"
