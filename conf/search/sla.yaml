# @package _global_
search: sla
