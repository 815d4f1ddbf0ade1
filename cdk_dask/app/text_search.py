def obstacle(session):
    return "x"


def new_concepts(session):
    return []
