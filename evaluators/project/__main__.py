from pathlib import Path

import yaml

from sla_ray.evaluation import serve
from sla_ray.validation import validate

from .scoring import Project

serve(validate(Project, yaml.safe_load(Path("project.yaml").read_text("utf-8-sig")), "project.yaml").evaluate)
