for _ = 1, 4 do
  local n = io.read("n")
  local sum = 0
  while n > 0 do
    sum = sum + n % 10
    n = n // 10
  end
  print(sum)
end
