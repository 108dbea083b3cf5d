# @package _global_
search: react
workers: 1
