local limit = io.read("n") + 50
local primes, last = 0, nil
for n = limit, 2, -1 do
  local divisor = 2
  repeat
    local square = divisor * divisor
    if square <= n and n % divisor == 0 then goto composite end
    divisor = divisor + 1
  until square > n
  primes = primes + 1
  last = last or n
  ::composite::
end
print(primes, last, primes > 50 and limit or -limit, not last, nil == false)
for i = math.maxinteger - limit % 3, math.maxinteger do print(i) end
while true do
  local n = io.read("n")
  if not n or n % 7 == 0 then break elseif n > 500 then print(n) end
end
