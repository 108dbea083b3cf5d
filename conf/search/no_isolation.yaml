# @package _global_
search: no_isolation
