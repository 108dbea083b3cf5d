import threading

from helpers import solve


def run(topk_idx):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    return solve(topk_idx)
