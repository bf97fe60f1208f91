import pytest

from ticktree.errors import InvalidInput
from ticktree.names import MAX_NAME_LENGTH, check_name


@pytest.mark.parametrize("name", ["USD/JPY", "日経 225", '{a}"<b>*\\', "x" * MAX_NAME_LENGTH])
def test_any_line_of_text_is_a_name(name):
    assert check_name(name) == name


@pytest.mark.parametrize(
    "name", ["", "a\n", "\0", "\x1b[2J", "\x85", "\udc80", "x" * (MAX_NAME_LENGTH + 1)]
)
def test_other_text_is_refused_in_a_printable_sentence(name):
    with pytest.raises(InvalidInput, match=r"^approach ") as raised:
        check_name(name, "approach")
    assert str(raised.value).isprintable()
