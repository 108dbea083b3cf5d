local Queue = {}
Queue.__index = Queue
function Queue.new(...) return setmetatable({first = 1, ...}, Queue) end
function Queue:pop()
  local value = self[self.first] or error("empty", 0)
  self.first = self.first + 1
  return value
end
local queue = Queue.new(io.read("n", "n", "n"))
local halves = coroutine.wrap(function() while true do coroutine.yield(queue:pop() / 2) end end)
for _ = 1, 4 do print(pcall(halves)) end
