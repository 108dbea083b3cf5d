import sys

from sla_ray.cli.main import main

sys.exit(main())
