"""A target is a module with `seeds()`, which gives first inputs, and `check(data)`, which raises on a finding.

Targets do not import atheris, so the test suite runs them too.
"""

import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
