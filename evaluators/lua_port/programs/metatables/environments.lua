local ways = setmetatable({[0] = io.read("n")}, {
  __index = function(self, n)
    if n < 0 then return 0 end
    self[n] = (self[n - 1] + self[n - 2] + self[n - 5]) % 1000003
    return self[n]
  end,
})
local function scoped(_ENV)
  result = ways[steps]
  print(result, _G.result)
end
local scope = setmetatable({steps = io.read("n") % 50 + 10}, {__index = _G})
scoped(scope)
getmetatable("").__mod = string.format
print("%5d" % scope.result)
