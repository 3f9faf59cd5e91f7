from tests.deploy.host import checked


def test_actionlint_finds_nothing_wrong_with_the_workflow():
    checked("actionlint", ".github/workflows/wheels.yml")
