for _ = 1, 4 do
  local a, b = io.read("n"), io.read("n")
  print(a / b, a + 0.5, a * 1.0, a ^ 2, b / 1e20, a * 1e15, -a // 2.0, -a % 2.5)
end
