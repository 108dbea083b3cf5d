"""`skydiscover-run`, told that the gateway stands for OpenAI.

Its client knows a reasoning model only at OpenAI's addresses. Elsewhere it sends options that those models refuse.
"""

import os
import sys

from skydiscover.cli import main
from skydiscover.llm import openai

if __name__ == "__main__":
    openai._OPENAI_API_PREFIXES += (os.environ["OPENAI_BASE_URL"],)
    sys.exit(main())
