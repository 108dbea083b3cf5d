# @package _global_
search: coral
