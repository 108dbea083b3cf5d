local function account(balance)
  return function(amount) balance = balance + amount end, function() return balance end
end
local deposit, balance = account(io.read("n"))
local chain = function(x) return x end
for i = 1, 6 do
  local previous, step = chain, io.read("n")
  chain = function(x)
    step = step + i
    return previous(x) * 3 + step
  end
  deposit(chain(i))
  print(balance())
end
