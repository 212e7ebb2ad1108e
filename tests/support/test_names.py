from ohai.support.names import Names


def test_a_repeat_takes_the_first_free_number():
    names = Names(["a", "a:2"])
    given = [names.unique(wanted) for wanted in ("b", "a", "a", "a:1", "b")]
    assert given == ["b", "a:1", "a:3", "a:1:1", "b:1"]
