# Unofficial: port libexpat to x86-64 assembly. See docs/ports.md.
prepare: sla_ray.evaluators.expat_port.prepare:write_task
source: null # a source tree of expat 2.5.0; null for $SLA_EXPAT_SOURCE, or else Debian's source package
oracle: false # true checks the suite: the original is scored in place of the candidate
