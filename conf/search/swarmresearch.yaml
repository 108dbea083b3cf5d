# @package _global_
search: swarmresearch
