def upgrade(loop, saved):
    return saved


def load_by_operator(loop, saved, same):
    pass
