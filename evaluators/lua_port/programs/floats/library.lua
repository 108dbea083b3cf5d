for _ = 1, 4 do
  local a, b = io.read("n", "n")
  local x = a / 7 - 50
  print(math.floor(x), math.ceil(x), math.abs(x), math.max(x, b, 3), math.min(a, b), math.fmod(-a, b), math.modf(x))
  print(string.format("%.6f %.6f %.6f", math.sqrt(a), math.sin(x) + math.cos(b), math.atan(a, b) / math.pi))
  print(string.format("%.6f %.6f", math.log(a), math.exp(b / 500)), math.ult(a, -b), x < math.huge)
end
