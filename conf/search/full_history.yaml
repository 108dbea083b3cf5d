# @package _global_
search: full_history
workers: 1
