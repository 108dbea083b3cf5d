from textstats import distinct


def test_order_is_kept() -> None:
    assert distinct(["b", "a", "b"]) == ["b", "a"]
