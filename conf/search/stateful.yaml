# @package _global_
search: stateful
