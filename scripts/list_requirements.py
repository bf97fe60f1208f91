"""Print the requirements of the product and of one extra, or of none given `base`."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = {"base": [], **project["optional-dependencies"]}
print("\n".join(project["dependencies"] + extras[sys.argv[1]]))
