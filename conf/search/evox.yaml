# @package _global_
search: evox
workers: 1
