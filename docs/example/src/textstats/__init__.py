def distinct(words: list[str]) -> list[str]:
    """Each word once, in the order of first use."""
    seen = []
    for word in words:
        if word not in seen:
            seen.append(word)
    return seen
