from helpers import blank


def run(topk_idx):
    return blank(topk_idx)
