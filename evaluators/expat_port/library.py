"""The rules for the built library that keep it from running anywhere but inside a test."""

import re

from sla_ray.evaluation import Candidate, Invalid
from sla_ray.evaluators.ports.binaries import Hashes, check_own_code

LIBRARY = "libexpat.so"
ALLOCATION = {"malloc", "calloc", "realloc", "free"}
STRINGS = {"memchr", "memcmp", "memcpy", "memmove", "memset", "strchr", "strcmp", "strlen", "strncmp"}
# What the loader acts on unasked, in readelf's words.
RUNS_AT_LOAD = re.compile(
    r"\((\w*INIT\w*|FINI\w*|NEEDED|\w*AUDIT|FILTER|AUXILIARY|TEXTREL)\)| IFUNC |R_X86_64_IRELATIV"
)


def checked_library(candidate: Candidate, fingerprints: Hashes) -> bytes:
    library = (candidate.folder / LIBRARY).read_bytes()
    check_own_code(library, LIBRARY, fingerprints)
    listing = candidate.run(["readelf", "--wide", "--use-dynamic", "--dynamic", "--symbols", "--relocs", LIBRARY])
    text = listing.stdout.decode(errors="replace")
    if found := RUNS_AT_LOAD.search(text):
        raise Invalid(f"{LIBRARY} must run no code and load no library on its own, but has {found[0].strip()}.")
    if forbidden := sorted(set(re.findall(r" UND (\S+)", text)) - ALLOCATION - STRINGS):
        raise Invalid(f"{LIBRARY} uses {', '.join(forbidden[:20])}, which it neither defines nor may import.")
    return library
