# @package _global_
search: custom
workers: 1
