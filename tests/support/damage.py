"""Changes values in a finished part."""


def alter_tensor(stored, change):
    values = stored.read()
    change(values)
    assert values.tobytes() != stored.read().tobytes()
    with open(stored.path, "r+b") as target:
        target.seek(stored.offset)
        target.write(values.tobytes())
