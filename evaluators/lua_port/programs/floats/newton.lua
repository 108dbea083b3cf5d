for _ = 1, 5 do
  local n = io.read("n")
  local root = n / 2
  for _ = 1, 20 do root = (root + n / root) / 2 end
  local area = 0
  for x = 0, 1, 0.125 do area = area + x * root end
  print(root, area, root * root - n < 1e-9)
end
