folder: vliw
