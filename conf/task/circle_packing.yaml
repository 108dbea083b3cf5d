folder: circle_packing
