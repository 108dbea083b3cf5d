local store, writes = {}, 0
local proxy = setmetatable({}, {
  __index = function(_, key) return store[key] or -key end,
  __newindex = function(_, key, value) store[key], writes = value * 2, writes + 1 end,
  __call = function(self, key, ...) return self[key], ... end,
  __pairs = function() return ipairs(store) end,
  __metatable = "locked",
})
for i = 1, 4 do proxy[i] = io.read("n") end
rawset(proxy, 2, io.read("n"))
proxy[2] = proxy[2] + 1
print(writes, proxy[2], rawget(proxy, 1), rawlen(store), getmetatable(proxy), proxy(io.read("n", "n")))
for key, value in pairs(proxy) do print(key, value) end
