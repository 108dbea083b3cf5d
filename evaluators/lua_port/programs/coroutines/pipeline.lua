local function from(n)
  return coroutine.wrap(function() for i = n, math.maxinteger do coroutine.yield(i) end end)
end
local function without_multiples(source, divisor)
  return coroutine.wrap(function()
    for n in source do if n % divisor ~= 0 then coroutine.yield(n) end end
  end)
end
local source = from(io.read("n"))
for _ = 1, 12 do
  source = without_multiples(source, io.read("n") % 40 + 2)
  print(source(), source())
end
